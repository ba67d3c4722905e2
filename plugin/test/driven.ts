import type { ChildProcess } from "node:child_process"
import { describe, it, type TestContext } from "node:test"
import { fileURLToPath } from "node:url"
import { array, number, object, string } from "zod"
import { connectPeer } from "./peer.ts"
import { Queue } from "./queue.ts"
import { idIn, OPENCODE, PATIENCE, type Version, World } from "./world.ts"

const DRIVER = fileURLToPath(new URL("driver.js", import.meta.url))
const RUNTIMES: { name: string; version: Version; program: string }[] = [
  { name: "v2 on Node", version: "v2", program: process.execPath },
  { name: "v2 on its own Bun", version: "v2", program: OPENCODE.v2 },
  { name: "v1 on its own Bun", version: "v1", program: OPENCODE.v1 },
]

/** A permission call, in either agent's terms. */
export interface Question {
  readonly raw: unknown
  readonly action: string
  readonly resources: string[]
}

const AskedOfV2 = object({ action: string(), resources: array(string()) })
const AskedOfV1 = object({ permission: string(), patterns: array(string()) }).transform(({ permission, patterns }) => ({
  action: permission === "bash" ? "shell" : permission,
  resources: patterns,
}))

/** The test's end of driver.ts. */
export class Driven {
  readonly process: ChildProcess
  readonly asked: Question[] = []
  readonly notices = new Queue<unknown>()
  readonly reports = new Queue<unknown>()
  readonly output = new Queue<unknown>()
  /** Answers permission calls; throwing denies. */
  decide: (question: Question) => unknown = () => {}
  /** Runs between the shell's hook and its start, which is where v2 asks for permission. */
  beforeShell: () => unknown = () => {}
  readonly send: (
    method: "tools" | "call" | "read" | "shell" | "signal" | "cancel" | "delete" | "unload",
    value?: unknown,
  ) => Promise<unknown>
  readonly #directory: string

  constructor(world: World, program: string, version: Version, directory: string) {
    const child = world.spawn([program, DRIVER, version, world.plugin], directory, { BUN_BE_BUN: "1" })
    child.stderr.pipe(process.stderr, { end: false })
    this.process = child
    this.#directory = directory
    this.send = connectPeer(child.stdout, child.stdin, {
      permission: async (raw) => {
        const question = { raw, ...(version === "v1" ? AskedOfV1 : AskedOfV2).parse(raw) }
        this.asked.push(question)
        await this.decide(question)
      },
      prepared: async () => void (await this.beforeShell()),
      notice: (notice) => this.notices.put(notice),
      report: (message) => this.reports.put(message),
      output: (chunk) => this.output.put(chunk),
    })
  }

  async call(name: string, args: object = {}, owner = "ses_a"): Promise<string> {
    return string().parse(await this.send("call", { name, args, owner }))
  }

  async spawn(args: object, owner = "ses_a"): Promise<string> {
    return idIn(await this.call("pty_spawn", args, owner))
  }

  /** Spawns, and returns the output once the command has ended. */
  async finish(args: object): Promise<string> {
    return this.call("pty_read", { id: await this.spawn(args), waitExit: true, waitSeconds: 600 })
  }

  async shell(command: string, cwd = this.#directory) {
    const result = await this.send("shell", { command, cwd })
    return object({ stdout: string(), stderr: string(), status: number().nullable() }).parse(result)
  }

  /** Leaves permission calls open. The queue has a function for each that allows it. */
  pause(): Queue<() => void> {
    const prompts = new Queue<() => void>()
    this.decide = () => new Promise<void>((allow) => prompts.put(allow))
    return prompts
  }
}

interface Fixture {
  readonly world: World
  readonly version: Version
  /** Starts an agent, and waits until it has loaded the plugin. */
  load(directory?: string): Promise<Driven>
}

/** Declares a test for every runtime. */
export function everywhere(title: string, body: (fixture: Fixture) => Promise<void>, options: object = {}): void {
  void describe(title, () => {
    for (const { name, version, program } of RUNTIMES) {
      void it(name, { ...PATIENCE, ...options }, async (t: TestContext) => {
        const world = await World.create(t)
        const load = async (directory = world.project) => {
          const agent = new Driven(world, program, version, directory)
          await agent.send("tools")
          return agent
        }
        await body({ world, version, load })
      })
    }
  })
}
