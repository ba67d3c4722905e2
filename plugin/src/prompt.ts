// v1's approval prompt prints the `command` parameter of the stored tool call, whatever it was asked about.
import { setTimeout } from "node:timers/promises"
import type { PluginInput, ToolContext } from "@opencode-ai/plugin"
import { object, string } from "zod"
import { messageOf } from "./errors.ts"

type Client = PluginInput["client"]

const Call = object({ callID: string() })
const POLL_MS = 20
const MAX_POLLS = 1500

/** Has the stored call show `command` while `ask` lasts. Afterwards it is again as the model wrote it. */
export async function showing(client: Client, call: ToolContext, command: string, ask: () => Promise<void>) {
  const { input } = await replaceInput(client, call, (input) => ({ ...input, command })).catch((error) => {
    throw new Error(`opty: cannot put the command into the approval prompt: ${messageOf(error)}`)
  })
  try {
    await ask()
  } finally {
    // A failure leaves only a longer `command` in the conversation's record.
    if (!call.abort.aborted) await replaceInput(client, call, () => input).catch(() => {})
  }
}

type Input = Record<string, unknown>

/** Returns the call's state as it was. */
async function replaceInput(client: Client, call: ToolContext, change: (input: Input) => Input) {
  const part = await storedCall(client, call)
  // This client has no method for a part, but lets a request name another URL.
  const request = {
    url: `/session/${part.sessionID}/message/${part.messageID}/part/${part.id}`,
    path: { id: part.sessionID },
    body: { ...part, title: "", state: { ...part.state, input: change(part.state.input) } },
  }
  await client.session.update({ ...request, throwOnError: true })
  return part.state
}

// v1 stores a call's parameters while the tool already runs.
async function storedCall(client: Client, call: ToolContext) {
  const { callID } = Call.parse(call)
  for (let polls = 0; polls < MAX_POLLS; polls++) {
    const path = { id: call.sessionID, messageID: call.messageID }
    const { data } = await client.session.message({ path, throwOnError: true })
    for (const part of data.parts) {
      if (part.type === "tool" && part.callID === callID && part.state.status !== "pending") return part
    }
    await setTimeout(POLL_MS, undefined, { signal: call.abort })
  }
  throw new Error("OpenCode has not stored the call")
}
