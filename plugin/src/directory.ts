import { closeSync, constants, fstatSync, openSync, readlinkSync, realpathSync, statSync } from "node:fs"
import { codeOf, messageOf } from "./errors.ts"

/** A directory that is opened once. The descriptor, not the name, decides where a command runs. */
export class Directory {
  readonly fd: number
  readonly #name: string
  readonly #real: string

  constructor(name: string) {
    try {
      this.fd = openSync(name, constants.O_RDONLY | constants.O_DIRECTORY)
    } catch (error) {
      throw new Error(`opty: cannot open the directory ${JSON.stringify(name)} (${codeOf(error) ?? messageOf(error)})`)
    }
    this.#name = name
    this.#real = readlinkSync(`/proc/self/fd/${this.fd}`)
  }

  /** Throws unless the name still leads to this directory, in the same place. */
  recheck(): void {
    const opened = fstatSync(this.fd, { bigint: true })
    const now = statSync(this.#name, { bigint: true, throwIfNoEntry: false })
    if (now?.dev !== opened.dev || now.ino !== opened.ino || realpathSync(this.#name) !== this.#real) {
      throw new Error(`opty: the workdir ${JSON.stringify(this.#name)} changed while waiting for permission`)
    }
  }

  close(): void {
    closeSync(this.fd)
  }
}
