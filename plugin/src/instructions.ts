// OpenCode sends the model a project's instruction files unasked, wherever a symlink with such a name leads.
import { existsSync, lstatSync, realpathSync } from "node:fs"
import { dirname, join, resolve } from "node:path"

const NAMES = ["AGENTS.md", "CLAUDE.md", "CONTEXT.md"]

/** Returns the instruction files that are symlinks, from `start` up to `top`, by that path and by its real one. */
export function linkedInstructions(start: string, top: string): string[] {
  if (!existsSync(start)) return []
  const directories = [...upTo(resolve(start), top), ...upTo(realpathSync(start), realpathSync(top))]
  return [...new Set(directories)]
    .flatMap((directory) => NAMES.map((name) => join(directory, name)))
    .filter((path) => existsSync(path) && lstatSync(path).isSymbolicLink())
}

function upTo(start: string, top: string): string[] {
  if (start === top) return [top]
  return start.startsWith(`${top}/`) ? [start, ...upTo(dirname(start), top)] : []
}
