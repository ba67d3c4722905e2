import type { ZodType } from "zod"
import { Directory } from "./directory.ts"
import { messageOf, type Report } from "./errors.ts"
import { makeScratch, places, scratchDirectory } from "./paths.ts"
import { ExitNotice, Policy, Registered } from "./protocol.ts"
import { Relay } from "./relay.ts"
import { Absent, socketPath, startSupervisor } from "./socket.ts"

/** What differs between the agents. */
export interface Agent {
  /** Where the agent was started. */
  readonly directory: string
  /** Where it saves long tool output, within its data directory. */
  readonly outputs: readonly string[]
  readonly notify: (notice: ExitNotice) => Promise<unknown>
  readonly report: Report
}

/** While its relay is open, the supervisor keeps the agent's PTYs and the placeholders. */
export interface Registration extends Registered {
  readonly socket: string
  readonly relay: Relay
}

/** Keeps an agent registered with the supervisor, across restarts of that. */
export class Link {
  readonly agent: Agent
  #registration: Promise<Registration> | undefined
  #closed = false

  constructor(agent: Agent) {
    this.agent = agent
  }

  /** Registers ahead of the first use, so that the placeholders exist. A failure is reported, and retried on use. */
  async open(): Promise<void> {
    await this.live().catch((error) =>
      this.agent.report(`${messageOf(error)}. Commands and file tools are refused until that is fixed.`),
    )
  }

  live(): Promise<Registration> {
    if (this.#closed) return Promise.reject(new Error("opty: the plugin has been unloaded"))
    this.#registration ??= this.#register().catch((error) => {
      this.#registration = undefined
      throw error
    })
    return this.#registration
  }

  /** Returns the registration if there is one, without making one. */
  async current(): Promise<Registration | undefined> {
    return this.#registration?.catch(() => undefined)
  }

  /** Opens a connection for one request of the registered agent. */
  async connect(directory?: Directory): Promise<{ token: string; relay: Relay }> {
    const attempt = async ({ host, socket }: Registration) => ({
      token: host,
      relay: await Relay.open(socket, directory?.fd),
    })
    const registration = await this.live()
    makeScratch(this.agent.directory) // the system may have cleaned it away
    try {
      return await attempt(registration)
    } catch (error) {
      if (!(error instanceof Absent)) throw error
      await registration.relay.close() // the supervisor is gone, and the news had not arrived yet
      return attempt(await this.live())
    }
  }

  async close(): Promise<void> {
    this.#closed = true
    await (await this.current())?.relay.close()
  }

  async #register(): Promise<Registration> {
    const socket = socketPath()
    // No project is named: the agents take theirs from git's config, which a session may have written.
    const params = { environ: environ(), ...places(this.agent), standIns: true }
    const { reply, relay } = await requestAbout(socket, this.agent.directory, "host", params, Registered)
    void relay.ended.then(() => {
      this.#registration = undefined
    })
    this.#deliverNotices(relay).catch((error) => this.agent.report(messageOf(error)))
    for (const notice of reply.notices) this.agent.report(`opty: ${notice}`)
    return { ...reply, socket, relay }
  }

  async #deliverNotices(relay: Relay): Promise<void> {
    for (let notice = await relay.next(ExitNotice); notice; notice = await relay.next(ExitNotice)) {
      this.agent
        .notify(notice)
        .catch((error) => this.agent.report(`opty: an exit notice was lost: ${messageOf(error)}`))
    }
  }
}

/** Returns the settings that hold where there can be no project, as in the home itself, if a supervisor tells them. */
export async function policyElsewhere(): Promise<Policy | undefined> {
  try {
    const { reply, relay } = await requestAbout(socketPath(), scratchDirectory(), "policy", {}, Policy)
    await relay.close()
    return reply
  } catch {
    return undefined
  }
}

/** Makes a request about a directory, starting a supervisor if need be. The relay stays open. */
async function requestAbout<Reply>(socket: string, path: string, op: string, params: object, shape: ZodType<Reply>) {
  const directory = new Directory(path)
  const relay = await openOrStart(socket, directory).finally(() => directory.close())
  try {
    return { relay, reply: await relay.request(op, params, shape) }
  } catch (error) {
    await relay.close()
    throw error
  }
}

async function openOrStart(socket: string, directory: Directory): Promise<Relay> {
  try {
    return await Relay.open(socket, directory.fd)
  } catch (error) {
    if (!(error instanceof Absent)) throw error
  }
  const complaint = await startSupervisor(socket)
  return Relay.open(socket, directory.fd).catch((error) => {
    throw new Error(`${messageOf(error)}: ${complaint.replace(/^opty: /, "")}`)
  })
}

function environ(): string[] {
  return Object.entries(process.env).map(([name, value]) => Buffer.from(`${name}=${value}`).toString("base64"))
}
