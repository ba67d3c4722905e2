// An agent that does what its test says: it loads the installed plugin through v1's or v2's interface, in the runtime
// under test. The real agents cannot be made to stop at a chosen moment.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { object, string, unknown } from "zod"
import { connectPeer } from "./peer.ts"
import { Queue } from "./queue.ts"

interface Loaded {
  readonly tools: { name: string; permission?: string | undefined }[]
  call(name: string, args: unknown, sessionID: string, signal: AbortSignal): Promise<unknown>
  /** Runs the hook that comes before the agent's own read tool. */
  read(path: string): Promise<unknown>
  shell(): Promise<{ shell: string; env: object }>
  delete(sessionID: string): unknown
  unload(): Promise<void>
}

const [version, pluginPath = ""] = process.argv.slice(2)
const directory = process.cwd()
const { default: plugin }: { default: { setup: typeof setupV2; server: typeof serverV1 } } = await import(pluginPath)
declare function setupV2(context: object): Promise<() => Promise<void>>
declare function serverV1(input: object): Promise<{
  tool: Record<string, { execute(args: unknown, context: object): Promise<{ output: string }> }>
  config(config: object): Promise<void>
  "shell.env"(input: object, output: object): Promise<void>
  "chat.message"(input: object, output: object): Promise<void>
  "tool.execute.before"(input: object, output: object): Promise<void>
  event(input: object): Promise<void>
  dispose(): Promise<void>
}>

async function loadV1(): Promise<Loaded> {
  await plugin.setup({})
  const client = {
    session: {
      promptAsync: (input: object) => test("notice", input),
      message: async () => ({ data: { parts: [{ type: "tool", callID: "call_1", state: { status: "running" } }] } }),
      update: async () => {},
    },
    app: { log: async () => {} },
    tui: { showToast: ({ body }: { body: { message: string } }) => test("report", body.message) },
  }
  const hooks = await plugin.server({ client, directory })
  const config = { shell: process.env.SHELL ?? "" }
  await hooks.config(config)
  return {
    tools: Object.keys(hooks.tool).map((name) => ({ name })),
    call: async (name, args, sessionID, abort) => {
      const message = { agent: "plan", model: { providerID: "mock", modelID: "other" } }
      await hooks["chat.message"]({ sessionID, variant: "high" }, { message })
      const ask = (input: object) => test("permission", input)
      return (await hooks.tool[name]?.execute(args, { sessionID, callID: "call_1", abort, ask }))?.output
    },
    read: (filePath) => hooks["tool.execute.before"]({ tool: "read" }, { args: { filePath } }),
    shell: async () => {
      const output = { env: {} }
      await hooks["shell.env"]({ sessionID: "ses_a" }, output)
      return { shell: config.shell, env: output.env }
    },
    delete: (id) => hooks.event({ event: { type: "session.deleted", properties: { info: { id } } } }),
    unload: hooks.dispose,
  }
}

interface ToolV2 {
  name: string
  options: { permission?: string }
  execute(args: unknown, context: object): Promise<{ content: string }>
}

async function loadV2(): Promise<Loaded> {
  const tools: ToolV2[] = []
  const shellHooks: ((command: object) => Promise<void>)[] = []
  const toolHooks: ((call: object) => Promise<void>)[] = []
  const events = new Queue<object>()
  console.error = (message) => void test("report", message)
  const unload = await plugin.setup({
    location: { directory, project: { id: "project" } },
    tool: {
      hook: async (name: string, hook: (call: object) => Promise<void>) =>
        name === "execute.before" && toolHooks.push(hook),
      transform: async (edit: (editor: object) => void) => edit({ add: (tool: ToolV2) => tools.push(tool) }),
    },
    shell: { hook: async (_name: string, hook: (command: object) => Promise<void>) => shellHooks.push(hook) },
    permission: { hook: async () => {}, assert: (input: object) => test("permission", input) },
    session: { hook: async () => {}, synthetic: (input: object) => test("notice", input) },
    event: {
      async *subscribe() {
        for (;;) yield await events.take()
      },
    },
  })
  return {
    tools: tools.map(({ name, options }) => ({ name, permission: options.permission })),
    call: async (name, args, sessionID, signal) => {
      const context = { sessionID, agent: "plan", messageID: "msg_1", id: "call_1", signal }
      return (await tools.find((tool) => tool.name === name)?.execute(args, context))?.content
    },
    read: async (path) => {
      for (const hook of toolHooks) await hook({ tool: "read", input: { path } })
    },
    shell: async () => {
      const command = { shell: process.env.SHELL ?? "", env: {} }
      for (const hook of shellHooks) await hook(command)
      return command
    },
    delete: (sessionID) => events.put({ type: "session.deleted", data: { sessionID } }),
    unload,
  }
}

async function runShell(command: string, cwd: string) {
  const { shell, env } = await (await loading).shell()
  await test("prepared")
  const options = { cwd, env: { ...process.env, ...env }, detached: true }
  const child = spawn(shell, ["-c", command], { ...options, stdio: ["ignore", "pipe", "pipe"] })
  const result = { stdout: "", stderr: "" }
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (chunk) => {
      result[stream] += chunk
      void test("output", chunk)
    })
  }
  signalShell = (signal) => child.pid && process.kill(-child.pid, signal)
  const [status] = await once(child, "close")
  return { ...result, status }
}

let signalShell: ((signal: string) => unknown) | undefined
let cancelling = new AbortController()
const test = connectPeer(process.stdin, process.stdout, {
  tools: async () => (await loading).tools,
  call: async (value) => {
    const { name, args, owner } = object({ name: string(), args: unknown(), owner: string() }).parse(value)
    return (await loading).call(name, args, owner, cancelling.signal)
  },
  shell: (value) => {
    const { command, cwd } = object({ command: string(), cwd: string() }).parse(value)
    return runShell(command, cwd)
  },
  read: async (path) => (await loading).read(string().parse(path)),
  signal: (signal) => signalShell?.(string().parse(signal)),
  cancel: () => {
    cancelling.abort(new Error("cancelled"))
    cancelling = new AbortController()
  },
  delete: async (owner) => (await loading).delete(string().parse(owner)),
  unload: async () => (await loading).unload(),
})
const loading = version === "v1" ? loadV1() : loadV2()
process.stdin.on("end", () => process.exit())
