import assert from "node:assert/strict"
import { type ChildProcess, execFile, spawn } from "node:child_process"
import { once } from "node:events"
import { lstatSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, watch, writeFileSync } from "node:fs"
import { tmpdir } from "node:os"
import { dirname, resolve } from "node:path"
import type { TestContext } from "node:test"
import { promisify } from "node:util"
import { array, object, string } from "zod"

/** Ends a test that hangs. No test may depend on it to pass. */
export const PATIENCE = { timeout: 180_000 }
export const PLACEHOLDERS = [".opencode", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"]
export const BIN = fromRunner("OPTY_TEST_BIN")
export const OPENCODE = { v1: fromRunner("OPENCODE_V1"), v2: fromRunner("OPENCODE_V2") }
export type Version = keyof typeof OPENCODE

function fromRunner(name: string): string {
  return process.env[name] ?? assert.fail(`${name} is not set; run: make test-plugin`)
}

export function idIn(text: string): string {
  return /pty_[0-9a-f]{8}/.exec(text)?.[0] ?? assert.fail(`no ID in: ${text}`)
}

export function script(text: string, more: object = {}): object {
  return { command: "sh", args: ["-c", text], ...more }
}

/** A scratch home with a git project, the installed plugin, and a socket of its own. */
export class World {
  readonly root = realpathSync(mkdtempSync(`${tmpdir()}/opty-plugin-`))
  readonly home = `${this.root}/home`
  // With what a shim has to quote.
  readonly project = `${this.home}/code/it's $an app`
  readonly scratch = `${this.root}/tmp/opencode`
  readonly plugin = `${this.home}/.config/opencode/plugins/opty.js`
  readonly env: Record<string, string | undefined> = {
    HOME: this.home,
    TMPDIR: `${this.root}/tmp`,
    OPTY_SOCKET: `${this.root}/run/supervisor.sock`,
    PATH: "/usr/local/bin:/usr/bin:/bin",
    SHELL: "/bin/bash",
    LANG: "C.UTF-8",
  }
  readonly #children: ChildProcess[] = []

  static async create(t: TestContext): Promise<World> {
    const world = new World()
    t.after(() => world.#close())
    for (const path of [world.project, `${world.root}/tmp`, `${world.root}/run`]) mkdirSync(path, { recursive: true })
    await world.run("git", "init", "--quiet")
    await world.opty("setup", "opencode")
    return world
  }

  /** Resolves a name: ~/ is the home, and other relative names are in the project. */
  path(name: string): string {
    return name.startsWith("~/") ? this.home + name.slice(1) : resolve(this.project, name)
  }

  write(name: string, content: string): string {
    mkdirSync(dirname(this.path(name)), { recursive: true })
    writeFileSync(this.path(name), content, { mode: content.startsWith("#!") ? 0o755 : 0o644 })
    return this.path(name)
  }

  read(name: string): string {
    return readFileSync(this.path(name), "utf8")
  }

  has(name: string): boolean {
    return lstatSync(this.path(name), { throwIfNoEntry: false }) !== undefined
  }

  configure(toml: string): void {
    this.write("~/.config/opencode-pty/config.toml", toml)
  }

  async run(program: string, ...args: string[]): Promise<string> {
    return (await promisify(execFile)(program, args, { cwd: this.project, env: this.env })).stdout
  }

  opty(...args: string[]): Promise<string> {
    return this.run(`${BIN}/opty`, ...args)
  }

  async sessions() {
    return array(object({ id: string(), status: string() })).parse(JSON.parse(await this.opty("ls", "--json")))
  }

  /** Waits until a session has ended, or is not known at all. */
  async ended(id: string): Promise<void> {
    await this.opty("wait", id).catch(() => {})
  }

  /** Starts a process that is killed when the test ends. */
  spawn(argv: readonly string[], cwd = this.project, env: object = {}) {
    const [program = "", ...args] = argv
    const child = spawn(program, args, { cwd, env: { ...this.env, PWD: cwd, ...env } })
    this.#children.push(child)
    return child
  }

  get newest(): ChildProcess | undefined {
    return this.#children.at(-1)
  }

  /** Replaces the on-demand supervisor by one that the test can signal. */
  async supervise(...flags: string[]): Promise<ChildProcess> {
    await this.opty("shutdown")
    const supervisor = this.spawn([`${BIN}/opencode-pty-supervisor`, "--socket", this.env.OPTY_SOCKET ?? "", ...flags])
    const [line] = await once(supervisor.stderr, "data")
    assert.match(String(line), /listening/)
    supervisor.stderr.resume()
    return supervisor
  }

  /** Waits for a change in the project's top directory that makes the condition hold. */
  async until(condition: () => boolean): Promise<void> {
    const watcher = watch(this.project)
    while (!condition()) await once(watcher, "change")
    watcher.close()
  }

  async #close(): Promise<void> {
    for (const child of this.#children.reverse()) await kill(child)
    // A supervisor is started first, to clear the cgroups of one that was killed.
    await this.opty("denials").catch(() => {})
    await this.opty("shutdown")
    rmSync(this.root, { recursive: true, force: true, maxRetries: 3 })
  }
}

export async function kill(child: ChildProcess): Promise<void> {
  if (child.kill("SIGKILL")) await once(child, "exit")
}

/** A pid file must be root's. In CI, that the tests are not root is a failure. */
export const NEEDS_ROOT = { skip: process.geteuid?.() !== 0 && !process.env.CI && "this needs root; use sudo" }
