import type { Context } from "@opencode/plugin/promise/plugin"
import type { ToolContext } from "@opencode/plugin/promise/tool"
import { definitions } from "./definitions.ts"
import { closeDetours } from "./detours.ts"
import { messageOf } from "./errors.ts"
import { Files } from "./files.ts"
import { guidance, redirected } from "./guidance.ts"
import { isInsideSession } from "./inside.ts"
import { Link } from "./link.ts"
import { countIn } from "./results.ts"
import { installShim, isRouted, shimVariables } from "./shell.ts"
import { type Permit, Tools } from "./tools.ts"
import { useOfV2 } from "./uses.ts"

const SHELL_TOOLS = ["pty_spawn", "pty_write", "pty_kill"]
// The prompt drops these, though a key such as Ctrl-U changes what a line does.
const UNSEEN = /(?![\n\r\t])[\p{Cc}\p{Cf}]/u

/** OpenCode v2 calls this once for each directory. It must not throw, which would leave the shell unsandboxed. */
export async function setup(context: Context): Promise<(() => Promise<void>) | undefined> {
  if (!context.tool) return undefined // v1 calls it too, with a smaller context
  if (isInsideSession()) return undefined

  const link = new Link({
    directory: context.location.directory,
    outputs: ["tool-output", `shell/${context.location.project.id}`],
    notify: ({ owner, text, description }) =>
      context.session.synthetic({ sessionID: owner, text, description, delivery: "steer" }),
    report: (message) => console.error(message),
  })
  const tools = new Tools(link)
  const files = new Files(link)
  const unloading = new AbortController()

  await context.shell.hook("create.before", async (command) => {
    if (!(await isRouted(link))) return
    Object.assign(command.env, await shimVariables(link))
    command.shell = installShim(command.shell)
  })
  await context.tool.transform((editor) => {
    for (const { name, description, inputSchema } of definitions) {
      editor.add({
        name,
        description,
        input: { ...inputSchema },
        options: SHELL_TOOLS.includes(name) ? { codemode: false, permission: "shell" } : { codemode: false },
        execute: async (args, call) => {
          const permit = permitFor(context, call)
          const { text, ...metadata } = await tools.call({
            name,
            args,
            owner: call.sessionID,
            signal: call.signal,
            permit,
          })
          return { content: text, metadata }
        },
      })
    }
  })
  await closeDetours(context, link)
  await checkFileTools(context, files)
  await prepareRequests(context, files)
  followDeletions(context, tools, unloading.signal).catch((error) => {
    if (!unloading.signal.aborted) link.agent.report(`opty: deleted sessions keep their PTYs: ${messageOf(error)}`)
  })
  await link.open()

  return async () => {
    unloading.abort()
    await link.close()
  }
}

// Without `save`, so that one approval never becomes a rule. With a `source`, the prompt for a command would print only
// that call's `command` parameter. Without one it lists the resources, of which the first is the whole command.
function permitFor(context: Context, { sessionID, agent, messageID, id }: ToolContext): Permit {
  return (action, resources, command) => {
    const question = { sessionID, agent, action, resources }
    if (action !== "shell") return context.permission.assert({ ...question, source: { type: "tool", messageID, id } })
    const listed = resources.some((resource) => UNSEEN.test(resource)) ? [command, ...resources] : resources
    return context.permission.assert({ ...question, resources: listed, metadata: { command } })
  }
}

async function checkFileTools(context: Context, files: Files): Promise<void> {
  const { directory } = context.location
  await context.tool.hook("execute.before", async (call) => {
    const redirection = await files.admit(useOfV2(call.tool, call.input, directory, call.sessionID) ?? {})
    if (Object.keys(redirection).length > 0) call.input = Object.assign({}, call.input, redirection)
  })
  await context.tool.hook("execute.after", async (call) => {
    if (call.status !== "completed") return
    const use = useOfV2(call.tool, call.input, directory, call.sessionID)
    if (!use?.read) return
    const { content = "", metadata } = call.result
    const [first, ...rest] = typeof content === "string" ? [{ type: "text", text: content } as const] : content
    try {
      if (first?.type !== "text") throw new Error("opty: cannot check this result, which does not begin with text")
      const { text, isFiltered } = await files.review(use, first.text)
      call.result = { ...call.result, content: [{ ...first, text }, ...rest] }
      if (!isFiltered) return
      const count = { [call.tool === "grep" ? "matches" : "count"]: countIn(text) }
      call.result = { content: text, metadata: { ...metadata, ...count } }
    } catch (error) {
      call.result = { content: messageOf(error) } // to throw here would end the whole step
    }
  })
}

async function prepareRequests(context: Context, files: Files): Promise<void> {
  const { directory } = context.location
  // All three, so that their requests keep a common beginning for the provider's cache.
  for (const kind of ["context", "compaction", "generate"] as const) {
    await context.session.hook(kind, async (request) => {
      await files.admitInstructions()
      const parts = request.system.map((part) => ({ ...part, text: redirected(part.text, directory) }))
      request.system = [...parts, { type: "text", text: guidance(directory) }]
    })
  }
}

async function followDeletions(context: Context, tools: Tools, signal: AbortSignal): Promise<void> {
  for await (const event of context.event.subscribe({ signal })) {
    if (event.type === "session.deleted") void tools.forget(event.data.sessionID)
  }
}
