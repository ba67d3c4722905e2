import { isAbsolute } from "node:path"
import { Directory } from "./directory.ts"
import { messageOf } from "./errors.ts"
import type { Link } from "./link.ts"
import { Answered, type Ask, Asked, Done, type Result } from "./protocol.ts"
import type { Relay } from "./relay.ts"

const DELETED = "Session has been deleted"

/** Asks the agent's permission system, and rejects unless every resource is allowed. `command` is for the user to read. */
export type Permit = (kind: "shell" | "external_directory", resources: string[], command: string) => Promise<void>

export interface Call {
  readonly name: string
  readonly args: unknown
  /** The conversation that the call belongs to. */
  readonly owner: string
  readonly signal: AbortSignal
  readonly permit: Permit
}

/** Relays tool calls. What they do and say is the supervisor's business; permissions are the agent's. */
export class Tools {
  readonly #link: Link
  readonly #underWay = new Map<AbortController, string>()
  // Each with the end of its PTYs. The supervisor knows these owners too, but only until it restarts.
  readonly #deleted = new Map<string, Promise<void>>()

  constructor(link: Link) {
    this.#link = link
  }

  async call(call: Call): Promise<Result> {
    const spawning = call.name === "pty_spawn"
    if (this.#deleted.has(call.owner)) {
      if (spawning) throw new Error(DELETED)
      await this.#deleted.get(call.owner)
    }
    const workdir = spawning ? new Directory(workdirOf(call.args, this.#link.agent.directory)) : undefined
    const deletion = new AbortController()
    this.#underWay.set(deletion, call.owner)
    try {
      return await this.#relay({ ...call, signal: AbortSignal.any([call.signal, deletion.signal]) }, workdir)
    } finally {
      this.#underWay.delete(deletion)
      workdir?.close()
    }
  }

  /** Ends and forgets an owner's PTYs, and fails its calls. */
  forget(owner: string): Promise<void> {
    for (const [deletion, caller] of this.#underWay) {
      if (caller === owner) deletion.abort(new Error(DELETED))
    }
    const ending = this.#endPTYs(owner)
    this.#deleted.set(owner, ending)
    return ending
  }

  async #endPTYs(owner: string): Promise<void> {
    if (!(await this.#link.current())) return
    try {
      const { token, relay } = await this.#link.connect()
      await relay.request("forget", { host: token, owner }, Done).finally(() => relay.close())
    } catch (error) {
      this.#link.agent.report(`${messageOf(error)}. The deleted session's PTYs may still be running; see \`opty ls\`.`)
    }
  }

  async #relay(call: Call, workdir: Directory | undefined): Promise<Result> {
    const { name, args, owner, signal } = call
    const { token, relay } = await this.#link.connect(workdir)
    const step = <T>(start: () => Promise<T>) => unlessAborted(signal, start)
    try {
      const params = { host: token, owner, name, args, ask: true }
      if (name !== "pty_spawn" && name !== "pty_write") {
        return (await step(() => relay.request("tool", params, Answered))).result
      }
      const { ask } = await step(() => relay.request("tool", params, Asked))
      for (const question of questions(ask)) {
        // An agent never settles the question of a deleted session.
        await step(() => Promise.race([call.permit(...question), failureOf(relay)]))
      }
      workdir?.recheck()
      return (await step(() => relay.request("confirm", {}, Answered))).result
    } finally {
      await relay.close() // gives back the slot of a spawn that was not confirmed
    }
  }
}

// Joined, not normalised: "link/.." means what it means to the kernel.
function workdirOf(args: unknown, base: string): string {
  const workdir = typeof args === "object" && args !== null && "workdir" in args ? args.workdir : undefined
  if (typeof workdir !== "string" || workdir === "") return base
  return isAbsolute(workdir) ? workdir : `${base}/${workdir}`
}

function questions({ shell, shown, externalDirectory }: Ask): Parameters<Permit>[] {
  const command: Parameters<Permit> = ["shell", shell, shown]
  return externalDirectory ? [["external_directory", [`${externalDirectory}/*`], shown], command] : [command]
}

async function failureOf(relay: Relay): Promise<never> {
  throw await relay.ended
}

function unlessAborted<T>(signal: AbortSignal, start: () => Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    signal.throwIfAborted()
    const abort = () => reject(signal.reason)
    signal.addEventListener("abort", abort)
    start()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", abort))
  })
}
