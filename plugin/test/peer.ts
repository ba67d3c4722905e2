import { createInterface } from "node:readline"
import type { Readable, Writable } from "node:stream"
import { number, object, string, unknown } from "zod"
import { messageOf } from "../src/errors.ts"

const Message = object({ id: number(), method: string().optional(), value: unknown(), error: string().optional() })

export type Methods = Record<string, (value: unknown) => unknown>

/** Calls in both directions between a test and its driver, as lines of JSON. Returns the function that calls. */
export function connectPeer(input: Readable, output: Writable, methods: Methods) {
  const pending = new Map<number, { resolve: (value: unknown) => void; reject: (error: Error) => void }>()
  const send = (message: object) => output.write(`${JSON.stringify(message)}\n`)
  let calls = 0

  output.on("error", () => {}) // tests kill their drivers
  createInterface({ input }).on("line", async (line) => {
    const { id, method, value, error } = Message.parse(JSON.parse(line))
    if (method === undefined) {
      return error === undefined ? pending.get(id)?.resolve(value) : pending.get(id)?.reject(new Error(error))
    }
    try {
      send({ id, value: await methods[method]?.(value) })
    } catch (failure) {
      send({ id, error: messageOf(failure) })
    }
  })

  return (method: string, value?: unknown) =>
    new Promise<unknown>((resolve, reject) => {
      pending.set(++calls, { resolve, reject })
      send({ id: calls, method, value })
    })
}
