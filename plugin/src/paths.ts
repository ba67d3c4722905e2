// Where OpenCode and opty keep things.
import { createHash } from "node:crypto"
import { existsSync, lstatSync, mkdirSync } from "node:fs"
import { homedir, tmpdir } from "node:os"
import { dirname, join } from "node:path"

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

/** As a whole it must stay out of sight, since it holds the credentials. */
export function dataDirectory(): string {
  return join(xdg("XDG_DATA_HOME", ".local/share"), "opencode")
}

/** The part of the scratch directory that other projects cannot change. All of them can write the rest. */
export function projectScratch(directory: string): string {
  return join(scratchDirectory(), "projects", createHash("sha256").update(directory).digest("hex").slice(0, 12))
}

/** Makes what is missing of that, and says whether it can be used. */
export function makeScratch(directory: string): boolean {
  const scratch = projectScratch(directory)
  return [scratchDirectory(), dirname(scratch), scratch].every(makeOwnDirectory)
}

/**
 * Returns the agent's own places, in the fields that register it. Sessions get `ro` and `rw`, which are what the
 * agent tells the model to use. `outputs` are named within the data directory.
 */
export function places({ directory, outputs }: { directory: string; outputs: readonly string[] }) {
  const scratch = projectScratch(directory)
  const hasScratch = makeScratch(directory)
  const saved = outputs.map((name) => join(dataDirectory(), name)).filter(makeOwnDirectory)
  const skills = skillDirectories()
  return {
    ro: [...(hasScratch ? [dirname(scratch)] : []), ...saved, ...skills.filter((path) => existsSync(path))],
    rw: hasScratch ? [scratchDirectory(), scratch] : [],
    scratch: hasScratch ? scratch : undefined,
    fileToolsRead: [...skills, join(dataDirectory(), "repos")],
    fileToolsWrite: [join(dataDirectory(), "plans"), join(homedir(), ".opencode/plan")],
  }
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
