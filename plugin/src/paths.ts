// Where OpenCode and opty keep things.
import { existsSync, lstatSync, mkdirSync } from "node:fs"
import { homedir, tmpdir } from "node:os"
import { join } from "node:path"

function xdg(variable: string, fallback: string): string {
  return process.env[variable] || join(homedir(), fallback)
}

export function scratchDirectory(): string {
  return join(tmpdir(), "opencode")
}

/** Beneath opty's state directory, which no session can see or have as its project. */
export function shimDirectory(): string {
  return join(xdg("XDG_STATE_HOME", ".local/state"), "opencode-pty/opencode-shell")
}

/**
 * Returns what the agent tells the model to look at, which sessions get read-only. `outputs` are named within the
 * agent's data directory, which as a whole must stay out of sight: it holds the credentials.
 */
export function readablePaths(outputs: readonly string[]): string[] {
  const data = join(xdg("XDG_DATA_HOME", ".local/share"), "opencode")
  const filledLater = [scratchDirectory(), ...outputs.map((name) => join(data, name))]
  return [...filledLater.filter(makeOwnDirectory), ...skillDirectories().filter((path) => existsSync(path))]
}

// In a shared /tmp, someone else could have put a link to our secrets there first.
function makeOwnDirectory(path: string): boolean {
  try {
    mkdirSync(path, { recursive: true, mode: 0o700 })
    const stats = lstatSync(path)
    return stats.isDirectory() && stats.uid === process.geteuid?.()
  } catch {
    return false
  }
}

// Not the agent's own list of skills: a project's files add to that, and they must not widen the policy.
function skillDirectories(): string[] {
  const { OPENCODE_CONFIG_DIR } = process.env
  const configs = [join(xdg("XDG_CONFIG_HOME", ".config"), "opencode"), join(homedir(), ".opencode")]
  if (OPENCODE_CONFIG_DIR?.startsWith("/")) configs.push(OPENCODE_CONFIG_DIR)
  return [
    ...configs.flatMap((config) => [join(config, "skill"), join(config, "skills")]),
    join(homedir(), ".claude/skills"),
    join(homedir(), ".agents/skills"),
    join(xdg("XDG_CACHE_HOME", ".cache"), "opencode/skills"),
  ]
}
