import { lstatSync, readFileSync } from "node:fs"

/**
 * Says whether the agent itself runs in a session, where all that it does is contained already. No variable counts,
 * since a project's `.env` can set those. A project cannot make a directory in the root, or filter this process.
 */
export function isInsideSession(): boolean {
  try {
    const staging = lstatSync("/.opty")
    const isFiltered = /^Seccomp:\t2$/m.test(readFileSync("/proc/self/status", "utf8"))
    return staging.isDirectory() && staging.dev === lstatSync("/").dev && isFiltered
  } catch {
    return false
  }
}
