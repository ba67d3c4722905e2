// Routes the agent's built-in shell through `opty run`.
import { randomUUID } from "node:crypto"
import { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs"
import { dirname, join } from "node:path"
import { type Link, policyElsewhere } from "./link.ts"
import { places, shimDirectory } from "./paths.ts"
import { program } from "./programs.ts"

// By these, programs know that an agent runs them.
const AGENT_MARKERS = ["AGENT", "OPENCODE", "OPENCODE_TERMINAL"]

/** Says whether the user wants the shell in the sandbox. Only a supervisor's word counts as no. */
export async function isRouted(link: Link): Promise<boolean> {
  try {
    return (await link.live()).opencodeShell
  } catch {
    return (await policyElsewhere())?.opencodeShell ?? true
  }
}

/** Returns the variables that aim the shim at the agent's workspace. Throws if the command could not be sandboxed. */
export async function shimVariables(link: Link): Promise<Record<string, string>> {
  const { host: token, project, socket, mainProcessOnly } = await link.live()
  if (mainProcessOnly) {
    throw new Error(
      "opty: the supervisor serves only OpenCode's main process, so the shell tool cannot be sandboxed. Use pty_spawn; " +
        "or, to run the shell tool unsandboxed, set `shell = false` under [opencode] in opty's config.toml and restart OpenCode",
    )
  }
  program("opty")
  const { ro, rw } = places(link.agent)
  const flags = [
    // With the token, the command cannot begin or go on once the placeholders are gone.
    ...["--host", token, "--no-tty", "--project", project, "--workdir", "."],
    ...ro.flatMap((path) => ["--ro", path]),
    ...rw.flatMap((path) => ["--rw", path]),
    ...AGENT_MARKERS.flatMap((name) => ["--env", name]),
  ]
  return { OPTY_SOCKET: socket, OPTY_RUN_FLAGS: flags.map(quote).join(" ") }
}

/**
 * Writes a script that runs `shell` in the sandbox, and returns its path. That ends with the shell's own path, since
 * the agents choose their arguments, their parser and what they tell the model by a shell's name.
 */
export function installShim(shell: string): string {
  const real = shell.startsWith(`${shimDirectory()}/`) ? shell.slice(shimDirectory().length) : shell
  const path = join(shimDirectory(), join("/", real))
  const script = `#!/bin/sh
# Written by opty's OpenCode plugin.
set -- ${quote(real)} "$@"
eval "set -- $OPTY_RUN_FLAGS -- \\"\\$@\\""
exec ${quote(program("opty"))} run "$@"
`
  if (existsSync(path) && readFileSync(path, "utf8") === script) return path
  const draft = `${path}.${randomUUID()}`
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 })
  writeFileSync(draft, script, { mode: 0o700 })
  renameSync(draft, path)
  return path
}

function quote(word: string): string {
  return `'${word.replaceAll("'", "'\\''")}'`
}
