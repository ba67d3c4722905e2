// The supervisor's replies, as internal/api defines them.
import { array, boolean, number, object, type output, string } from "zod"

export const Registered = object({
  host: string(), // the agent token
  project: string(),
  notices: array(string()).default([]),
  opencodeShell: boolean(),
  mainProcessOnly: boolean().default(false),
})
export type Registered = output<typeof Registered>

export const Policy = object({ opencodeShell: boolean(), fileToolsUnchecked: boolean().default(false) })
export type Policy = output<typeof Policy>

export const FileVerdict = object({
  refusal: string().optional(),
  refused: array(number()).default([]),
  note: string().optional(),
  source: string().optional(),
  tmp: string().optional(),
})
export type FileVerdict = output<typeof FileVerdict>

export const ExitNotice = object({ owner: string(), description: string(), text: string() })
export type ExitNotice = output<typeof ExitNotice>

const Ask = object({ shell: array(string()).min(1), shown: string(), externalDirectory: string().optional() })
export type Ask = output<typeof Ask>
export const Asked = object({ ask: Ask })

const Result = object({ text: string() }).loose()
export type Result = output<typeof Result>
export const Answered = object({ result: Result })

export const Done = object({})
