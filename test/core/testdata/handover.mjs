// Usage: node handover.mjs HELPER ARG...
// Connects, hands the socket and the working directory to the helper, and then
// shows what an unrelated child inherits.
import { execFileSync, spawn } from "node:child_process"
import { once } from "node:events"
import { closeSync, openSync, readlinkSync } from "node:fs"
import { Socket } from "node:net"

const [helper, ...args] = process.argv.slice(2)
const socket = new Socket().pause().connect(process.env.OPTY_SOCKET)
await once(socket, "connect")
const directory = openSync(".", "r")
const child = spawn(helper, args, { stdio: ["inherit", "inherit", "inherit", socket, directory] })
// While this process still has both open.
const inherited = execFileSync("ls", ["-l", "/proc/self/fd"], { encoding: "utf8" })
const held = [socket._handle.fd, directory].map((fd) => readlinkSync(`/proc/self/fd/${fd}`))
socket.destroy()
closeSync(directory)
const [status] = await once(child, "exit")
console.log(`inherited: ${held.map((target) => inherited.includes(`-> ${target}\n`))}`)
process.exitCode = status
