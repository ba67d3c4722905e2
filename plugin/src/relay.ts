import { spawn } from "node:child_process"
import type { Writable } from "node:stream"
import type { ZodType } from "zod"
import { lastLine } from "./errors.ts"
import { program } from "./programs.ts"
import { connect } from "./socket.ts"

/** One connection to the supervisor, spoken through opencode-pty-client. */
export class Relay {
  /** Resolves when the helper is gone, with the error for whoever still expected a reply. */
  readonly ended: Promise<Error>
  readonly #stdin: Writable | null
  readonly #lines: string[] = []
  #wake: (() => void) | undefined
  #failure: Error | undefined

  /** The directory is a descriptor, and stays the caller's to close. */
  static async open(socketPath: string, directory?: number): Promise<Relay> {
    const helper = program("helper")
    const socket = await connect(socketPath)
    try {
      // Detached, so that a signal to the agent's process group cannot end it ahead of the agent.
      const stdio = ["pipe", "pipe", "pipe", socket, directory ?? "ignore"] as const
      return new Relay(spawn(helper, ["--relay"], { cwd: "/", env: {}, detached: true, stdio: [...stdio] }))
    } finally {
      // At once, or Bun swallows the replies; and never end(), which would shut the helper's copy down too.
      socket.destroy()
    }
  }

  private constructor(child: ReturnType<typeof spawn>) {
    let partial = ""
    let stderr = ""
    this.#stdin = child.stdin
    child.stdin?.on("error", () => {}) // the exit says why
    child.stderr?.setEncoding("utf8").on("data", (chunk: string) => {
      stderr += chunk
    })
    child.stdout?.setEncoding("utf8").on("data", (chunk: string) => {
      const lines = (partial + chunk).split("\n")
      partial = lines.pop() ?? ""
      this.#lines.push(...lines)
      this.#wake?.()
    })
    this.ended = new Promise<Error>((done) => {
      child.on("error", (error) => done(new Error(`opty: cannot run the helper: ${error.message}`)))
      child.on("close", () => done(new Error(lastLine(stderr) || "opty: the connection to the supervisor ended")))
    }).then((failure) => {
      this.#failure = failure
      this.#wake?.()
      return failure
    })
  }

  async request<Reply>(op: string, params: object, reply: ZodType<Reply>): Promise<Reply> {
    this.#stdin?.write(`${op} ${JSON.stringify(params)}\n`)
    const answer = await this.next(reply)
    if (answer === undefined) throw await this.ended
    return answer
  }

  /** Returns the next reply, or nothing once the connection has ended. */
  async next<Reply>(reply: ZodType<Reply>): Promise<Reply | undefined> {
    while (this.#lines.length === 0 && !this.#failure) {
      await new Promise<void>((wake) => {
        this.#wake = wake
      })
    }
    const line = this.#lines.shift()
    if (line === undefined) return undefined
    const parsed = reply.safeParse(JSON.parse(line))
    if (parsed.success) return parsed.data
    throw new Error("opty: the plugin and the supervisor do not match; run `opty setup opencode` and `opty shutdown`")
  }

  /** Cancels what is under way, and waits until the supervisor has let go of it. */
  async close(): Promise<void> {
    this.#stdin?.end()
    await this.ended
  }
}
