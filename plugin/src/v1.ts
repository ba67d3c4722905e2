import { existsSync } from "node:fs"
import { basename, isAbsolute, join } from "node:path"
import type { Config, Hooks, PluginInput, ToolDefinition } from "@opencode-ai/plugin"
import { definitions, zodShape } from "./definitions.ts"
import { messageOf } from "./errors.ts"
import { Files } from "./files.ts"
import { guidance, redirected } from "./guidance.ts"
import { isInsideSession } from "./inside.ts"
import { Link } from "./link.ts"
import { showing } from "./prompt.ts"
import { countIn } from "./results.ts"
import { installShim, isRouted, shimVariables } from "./shell.ts"
import { type Permit, Tools } from "./tools.ts"
import { plainSearchPath, useOfV1 } from "./uses.ts"

// In place of a shell whose name it dislikes, such as fish, v1 silently runs an unsandboxed bash.
const ACCEPTED_SHELLS = ["bash", "dash", "ksh", "sh", "zsh"]

/** What a prompt has to repeat, or the conversation switches to the defaults. */
interface Selection {
  readonly agent: string
  readonly model: { providerID: string; modelID: string }
  readonly variant?: string
  readonly system?: string
}

/** OpenCode v1 calls this once for each directory. It must not throw, which would leave the shell unsandboxed. */
export async function server({ client, directory, worktree }: PluginInput): Promise<Hooks> {
  if (isInsideSession()) return {}
  const selections = new Map<string, Selection>()
  const link = new Link({
    directory,
    outputs: ["tool-output"],
    notify: ({ owner, text }) =>
      client.session.promptAsync({
        path: { id: owner },
        body: { ...selections.get(owner), parts: [{ type: "text", text, synthetic: true }] },
        throwOnError: true,
      }),
    report: (message) => {
      void Promise.allSettled([
        client.app.log({ body: { service: "opty", level: "warn", message } }),
        client.tui.showToast({ body: { variant: "warning", message } }),
      ])
    },
  })
  const tools = new Tools(link)
  await link.open()

  return {
    ...shellHooks(link),
    ...fileHooks(new Files(link), directory, worktree),
    tool: Object.fromEntries(definitions.map((definition) => [definition.name, toolFor(client, tools, definition)])),
    "chat.message": async ({ sessionID, variant }, { message: { agent, model, system } }) => {
      selections.set(sessionID, { agent, model, ...(variant && { variant }), ...(system && { system }) })
    },
    event: async ({ event }) => {
      if (event.type !== "session.deleted") return
      selections.delete(event.properties.info.id)
      await tools.forget(event.properties.info.id)
    },
    dispose: () => link.close(),
  }
}

function toolFor(
  client: PluginInput["client"],
  tools: Tools,
  definition: (typeof definitions)[number],
): ToolDefinition {
  const { name, description } = definition
  return {
    description,
    args: zodShape(definition),
    execute: async (args, call) => {
      // With nothing in `always`, so that one approval never becomes a rule.
      const permit: Permit = (kind, patterns, command) => {
        const ask = (permission: string) => call.ask({ permission, patterns, always: [], metadata: { command } })
        return kind === "shell" ? showing(client, call, command, () => ask("bash")) : ask(kind)
      }
      const { text, ...metadata } = await tools.call({ name, args, owner: call.sessionID, signal: call.abort, permit })
      return { output: text, metadata }
    },
  }
}

function fileHooks(files: Files, directory: string, worktree: string): Hooks {
  return {
    "tool.execute.before": async ({ tool }, { args }) => {
      const use = useOfV1(tool, args, directory, worktree)
      if (!use) return
      const redirection = await files.admit(use)
      if (use.ifNoneFound && args.path) args.path = use.read?.map(plainSearchPath)[0]
      Object.assign(args, redirection)
    },
    "tool.execute.after": async ({ tool, args }, result) => {
      // A subagent has had its files already, and may have changed what its prompt's names lead to.
      const use = tool === "task" ? undefined : useOfV1(tool, args, directory, worktree)
      if (!use?.read) return
      const { text, isFiltered } = await files.review(use, result.output)
      result.output = text
      if (isFiltered) result.metadata[tool === "grep" ? "matches" : "count"] = countIn(text)
    },
    "tool.definition": async ({ toolID }, definition) => {
      if (toolID === "bash") definition.description = redirected(definition.description, directory)
    },
    // Appended to the last part, since some providers take only one.
    "experimental.chat.system.transform": async (_input, { system }) => {
      await files.admitInstructions()
      system.push(`${system.pop() ?? ""}\n\n${guidance(directory)}`)
    },
  }
}

// v1 picks its shell from the config, and silently falls back if that does not exist. Only the second hook can refuse.
function shellHooks(link: Link): Pick<Hooks, "config" | "shell.env"> {
  let isShimInPlace = () => false
  return {
    config: async (config: Config & { shell?: string }) => {
      if (!(await isRouted(link))) return
      try {
        const shim = installShim(chooseShell(config.shell))
        config.shell = shim
        isShimInPlace = () => config.shell === shim && existsSync(shim)
      } catch (error) {
        link.agent.report(`${messageOf(error)}. The shell tool is refused until OpenCode restarts.`)
      }
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (sessionID === undefined || !(await isRouted(link))) return // without one, it is the user's own terminal
      Object.assign(env, await shimVariables(link))
      if (!isShimInPlace()) throw new Error("opty: OpenCode's shell is not the sandboxed one; restart OpenCode")
    },
  }
}

function chooseShell(configured: string | undefined): string {
  const { SHELL = "", PATH = "" } = process.env
  const directories = PATH.split(":").filter((directory) => isAbsolute(directory))
  const found = [configured || SHELL, "bash"]
    .filter((name) => ACCEPTED_SHELLS.includes(basename(name)))
    .flatMap((name) => (isAbsolute(name) ? [name] : directories.map((directory) => join(directory, name))))
    .find((path) => existsSync(path))
  return found ?? "/bin/sh"
}
