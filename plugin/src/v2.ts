import type { Context } from "@opencode/plugin/promise/plugin"
import type { ToolContext } from "@opencode/plugin/promise/tool"
import { definitions } from "./definitions.ts"
import { closeDetours } from "./detours.ts"
import { messageOf } from "./errors.ts"
import { Link } from "./link.ts"
import { installShim, isRouted, shimVariables } from "./shell.ts"
import { type Permit, Tools } from "./tools.ts"

const SHELL_TOOLS = ["pty_spawn", "pty_write", "pty_kill"]

/** OpenCode v2 calls this once for each directory. It must not throw, which would leave the shell unsandboxed. */
export async function setup(context: Context): Promise<(() => Promise<void>) | undefined> {
  if (!context.tool) return undefined // v1 calls it too, with a smaller context

  const link = new Link({
    directory: context.location.directory,
    outputs: ["tool-output", `shell/${context.location.project.id}`],
    notify: ({ owner, text, description }) =>
      context.session.synthetic({ sessionID: owner, text, description, delivery: "steer" }),
    report: (message) => console.error(message),
  })
  const tools = new Tools(link)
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
  followDeletions(context, tools, unloading.signal).catch((error) => {
    if (!unloading.signal.aborted) link.agent.report(`opty: deleted sessions keep their PTYs: ${messageOf(error)}`)
  })
  await link.open()

  return async () => {
    unloading.abort()
    await link.close()
  }
}

// Without `save`, so that one approval never becomes a rule.
function permitFor(context: Context, { sessionID, agent, messageID, id }: ToolContext): Permit {
  return (action, resources) =>
    context.permission.assert({ sessionID, agent, action, resources, source: { type: "tool", messageID, id } })
}

async function followDeletions(context: Context, tools: Tools, signal: AbortSignal): Promise<void> {
  for await (const event of context.event.subscribe({ signal })) {
    if (event.type === "session.deleted") void tools.forget(event.data.sessionID)
  }
}
