// Which paths each of OpenCode's own tools would use. Each version resolves a path in its own way.
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs"
import { homedir } from "node:os"
import { basename, dirname, extname, isAbsolute, join, resolve } from "node:path"
import { array, object, string, type ZodType } from "zod"
import type { Use } from "./files.ts"
import { linkedInstructions } from "./instructions.ts"
import { dataDirectory, scratchDirectory } from "./paths.ts"

const OfFile = object({ filePath: string() })
const OfPath = object({ path: string() })
const OfSearch = object({ path: string().nullish() })
const OfPatch = object({ patchText: string() })
const OfTask = object({ prompt: string() })
const OfImage = object({ path: string().nullish(), images: array(string()).nullish() })
const OfWorktree = object({ directory: string() })

const PATCH_HEADER = /^\s*\*\*\* (?:Add File|Delete File|Update File|Move to):(.*)$/s
// A mention follows no letter or backtick, and ends at a space, a backtick, a comma, or a dot that no name follows.
const MENTION = /(?<![\w`])@(\.?(?:\.?[^\s`,.])*)/g
const NO_FILES = "No files found"
const IMAGE_EXTENSIONS = [".png", ".jpg", ".webp", ".gif"]

export function useOfV1(tool: string, args: unknown, directory: string, worktree: string): Use | undefined {
  const at = (path: string) => (isAbsolute(path) ? path : resolve(directory, path))
  switch (tool) {
    case "read": {
      const path = at(parse(OfFile, args).filePath)
      return { read: [path, ...linkedInstructions(path, directory)], parameter: "filePath" }
    }
    case "lsp":
      return { read: [at(parse(OfFile, args).filePath)] }
    case "write":
    case "edit":
      return { write: [at(parse(OfFile, args).filePath)] }
    case "apply_patch":
      return { write: patched(args).map((path) => resolve(directory, path)) }
    case "grep":
    case "glob":
      return { read: [at(parse(OfSearch, args).path ?? ".")], parameter: "path", ifNoneFound: NO_FILES }
    case "task": // v1 attaches each file that the prompt mentions, unasked
      return { read: mentioned(args, worktree) }
    default:
      return undefined
  }
}

export function useOfV2(tool: string, input: unknown, directory: string, session: string): Use | undefined {
  const at = (path: string) => resolve(directory, path === "~" ? homedir() : inHome(path))
  switch (tool) {
    case "read": {
      const paths = withLookalikes(at(parse(OfPath, input).path))
      return { read: paths.flatMap((path) => [path, ...linkedInstructions(path, directory)]), parameter: "path" }
    }
    case "write":
    case "edit":
      return { write: [at(parse(OfPath, input).path)] }
    case "patch":
      return { write: patched(input).map(at) }
    case "grep":
    case "glob":
      return {
        read: [at(parse(OfSearch, input).path ?? ".")],
        parameter: "path",
        ifNoneFound: tool === "grep" ? "No matches found" : NO_FILES,
      }
    case "experimental_image_generate": {
      const { path, images } = parse(OfImage, input)
      const stem = path ? at(path).slice(0, at(path).length - extname(at(path)).length) : undefined
      return {
        read: (images ?? []).filter((image) => !/^https?:\/\//i.test(image)).map(at),
        write: stem
          ? IMAGE_EXTENSIONS.map((extension) => stem + extension)
          : [join(scratchDirectory(), "images", session, "new")],
      }
    }
    case "opencode_worktree_remove":
    case "opencode.worktree_remove": {
      const tree = at(parse(OfWorktree, input).directory)
      return tree.startsWith(`${dataDirectory()}/worktree/`) ? undefined : { write: [tree] }
    }
    default:
      return undefined
  }
}

/**
 * Given a file, v1's grep searches the directory of its real path, but names the results as if they were beside the
 * given path. This returns a path for which the two agree.
 */
export function plainSearchPath(path: string): string {
  const clean = resolve(path)
  return statSync(clean, { throwIfNoEntry: false })?.isDirectory() === false ? realpathSync(clean) : clean
}

function parse<Args>(shape: ZodType<Args>, args: unknown): Args {
  const { data, error } = shape.safeParse(args)
  if (!error) return data
  const problems = error.issues.map(({ path, message }) => `${path.join(".")}: ${message}`)
  throw new Error(`opty: cannot tell which files this call would use (${problems.join("; ")})`)
}

function inHome(path: string): string {
  return path.startsWith("~/") ? join(homedir(), path.slice(2)) : path
}

function patched(args: unknown): string[] {
  const lines = parse(OfPatch, args).patchText.split("\n")
  return lines.flatMap((line) => PATCH_HEADER.exec(line)?.[1]?.trim() || [])
}

function mentioned(args: unknown, worktree: string): string[] {
  const names = [...parse(OfTask, args).prompt.matchAll(MENTION)].flatMap(([, name]) => name || [])
  return names.map((name) => resolve(worktree, inHome(name))).filter((path) => existsSync(path))
}

// In place of a missing file, v2 reads one whose name differs only in its Unicode form, its spaces or its apostrophes.
function withLookalikes(path: string): string[] {
  const fold = (name: string) => name.normalize("NFKC").replace(/[\u2018\u2019]/g, "'")
  try {
    const names = existsSync(path) ? [] : readdirSync(dirname(path))
    return [
      path,
      ...names.filter((name) => fold(name) === fold(basename(path))).map((name) => join(dirname(path), name)),
    ]
  } catch {
    return [path]
  }
}
