import { execFile } from "node:child_process"
import { once } from "node:events"
import { closeSync, constants, lstatSync, mkdirSync, openSync, statSync } from "node:fs"
import { Socket } from "node:net"
import { basename, dirname, isAbsolute, join, resolve } from "node:path"
import { codeOf, lastLine, messageOf } from "./errors.ts"
import { program } from "./programs.ts"

const SYSTEM_SOCKET = "/run/opencode-pty/supervisor.sock"
const LONGEST_ADDRESS = 107

/** Nobody listens on the socket. */
export class Absent extends Error {}

/** Follows the rule of internal/socket. */
export function socketPath(): string {
  const { OPTY_SOCKET, XDG_RUNTIME_DIR = "" } = process.env
  const uid = process.geteuid?.()
  if (OPTY_SOCKET) return resolve(OPTY_SOCKET)
  if (isOurs(SYSTEM_SOCKET) || (uid !== 0 && isOurs(dirname(SYSTEM_SOCKET)))) return SYSTEM_SOCKET
  if (isAbsolute(XDG_RUNTIME_DIR) && isOurs(XDG_RUNTIME_DIR))
    return join(XDG_RUNTIME_DIR, "opencode-pty/supervisor.sock")

  const directory = `/tmp/opencode-pty-${uid}`
  const login = `/run/user/${uid}`
  const inLogin = join(login, "opencode-pty/supervisor.sock")
  if (isOurs(login) && isOurs(inLogin) && !isOurs(join(directory, "supervisor.sock"))) return inLogin
  mkdirSync(directory, { recursive: true, mode: 0o700 })
  const stats = lstatSync(directory)
  if (!stats.isDirectory() || stats.uid !== uid || (stats.mode & 0o777) !== 0o700) {
    throw new Error(`opty: ${directory} is not a private directory of yours; remove it, or set XDG_RUNTIME_DIR`)
  }
  return join(directory, "supervisor.sock")
}

function isOurs(path: string): boolean {
  try {
    return statSync(path).uid === process.geteuid?.()
  } catch {
    return false
  }
}

/** Connects from this process, which is the one that a pinned supervisor admits. */
export async function connect(path: string): Promise<Socket> {
  // Paused from the start, or this process would read what is meant for the helper.
  const socket = new Socket().pause()
  try {
    await withAddress(path, (address) => once(socket.connect(address), "connect"))
    return socket
  } catch (error) {
    socket.destroy()
    const code = codeOf(error)
    const Failure = code === "ENOENT" || code === "ECONNREFUSED" ? Absent : Error
    throw new Failure(`opty: cannot reach the supervisor at ${path} (${code ?? messageOf(error)})`)
  }
}

async function withAddress(path: string, use: (address: string) => Promise<unknown>): Promise<unknown> {
  if (Buffer.byteLength(path) <= LONGEST_ADDRESS) return use(path)
  const directory = openSync(dirname(path), constants.O_DIRECTORY)
  try {
    return await use(`/proc/self/fd/${directory}/${basename(path)}`)
  } finally {
    closeSync(directory)
  }
}

/** Has opty start a supervisor, as any command about a project does. Returns its complaint, if any. */
export async function startSupervisor(path: string): Promise<string> {
  const options = { cwd: "/", env: { ...process.env, OPTY_SOCKET: path } }
  const opty = program("opty")
  return new Promise((done) => {
    execFile(opty, ["denials", "--json"], options, (error, _stdout, stderr) =>
      done(lastLine(stderr) || (error?.message ?? "")),
    )
  })
}
