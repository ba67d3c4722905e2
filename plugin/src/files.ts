// Puts the agent's own file tools, which run outside, under the policy. The supervisor decides about each path.
import { realpathSync } from "node:fs"
import { messageOf } from "./errors.ts"
import { linkedInstructions } from "./instructions.ts"
import { type Link, policyElsewhere } from "./link.ts"
import { FileVerdict } from "./protocol.ts"
import { leaveOut, pathsIn } from "./results.ts"

const PERMITTED: FileVerdict = { refused: [] }

/** The absolute paths that one tool call would use. */
export interface Use {
  readonly read?: readonly string[]
  readonly write?: readonly string[]
  /** The one that gives the first path that is read, if the tool may be sent to another. */
  readonly parameter?: string
  /** Is set if the result lists files beneath the path, to what the tool says when it finds none. */
  readonly ifNoneFound?: string
}

export class Files {
  readonly #link: Link

  constructor(link: Link) {
    this.#link = link
  }

  /** Throws unless the call may run. Returns what its `parameter` must be, if that names a file in the commands' /tmp. */
  async admit({ read = [], write = [], parameter }: Use): Promise<Record<string, string>> {
    const writing = await this.#check(write, { write: true })
    const { refusal, source } = writing.refusal ? writing : await this.#check(read, { redirect: Boolean(parameter) })
    if (refusal) throw new Error(`opty: ${refusal}`)
    return parameter && source ? { [parameter]: source } : {}
  }

  /** Throws if the next request to the model would carry a file that is refused, as the project's instructions. */
  async admitInstructions(): Promise<void> {
    const { directory } = this.#link.agent
    const top = (await this.#link.current())?.project ?? directory
    const { refusal } = await this.#check(linkedInstructions(realpathSync(directory), top))
    if (refusal)
      throw new Error(`opty: nothing is sent to the model while its instructions are out of bounds: ${refusal}`)
  }

  /**
   * Returns what the model may hear of a call's output, and whether files were left out of that. It checks again,
   * since a command may have changed a symlink while the user was asked.
   */
  async review({ read = [], ifNoneFound = "" }: Use, output: string): Promise<{ text: string; isFiltered: boolean }> {
    const found = ifNoneFound ? pathsIn(output) : []
    const paths = [...read, ...found]
    const { refusal, refused, note, source, tmp } = await this.#check(paths, { redirect: true })
    if (source) throw new Error("opty: the path has changed while it was read; try again")
    if (refused.some((index) => index < read.length)) throw new Error(`opty: ${refusal}`)
    const omitted = new Set(refused.flatMap((index) => paths[index] ?? []))
    const kept = omitted.size > 0 ? leaveOut(output, omitted, ifNoneFound) : output
    const text = tmp ? kept.replaceAll(tmp, "/tmp") : kept
    return { text: note ? `${text}\n\nopty: ${note}.` : text, isFiltered: omitted.size > 0 }
  }

  async #check(paths: readonly string[], how: { write?: boolean; redirect?: boolean } = {}): Promise<FileVerdict> {
    // The supervisor and the agent could encode half of a surrogate pair differently.
    if (paths.some((path) => !path.isWellFormed())) throw new Error("opty: a path is not valid Unicode")
    if (paths.length === 0) return PERMITTED
    const connection = await this.#link.connect().catch(async (error) => {
      if ((await this.#link.current()) || !(await policyElsewhere())?.fileToolsUnchecked) {
        throw new Error(`${messageOf(error)}. File tools are refused until that is fixed.`)
      }
    })
    if (!connection) return PERMITTED
    const { token, relay } = connection
    return relay.request("files", { host: token, paths, ...how }, FileVerdict).finally(() => relay.close())
  }
}
