import assert from "node:assert/strict"
import { once } from "node:events"
import { createServer, type ServerResponse } from "node:http"
import { json } from "node:stream/consumers"
import type { TestContext } from "node:test"
import { array, object, type output, record, string, unknown } from "zod"
import { Queue } from "./queue.ts"

const Tool = object({ name: string(), description: string().optional(), parameters: record(string(), unknown()) })
const Request = object({
  model: string(),
  messages: array(
    object({
      role: string(),
      content: string()
        .or(array(object({ text: string().optional() })))
        .nullish(),
      tool_calls: array(object({ function: object({ arguments: string() }) })).optional(),
    }),
  ),
  tools: array(object({ function: Tool })).optional(),
})
type Request = output<typeof Request>

/** An OpenAI-compatible model on loopback, whose every turn the test decides. */
export class Model {
  readonly #turns = new Queue<{ request: Request; response: ServerResponse }>()
  #turn: { request: Request; response: ServerResponse } | undefined
  #calls = 0
  url = ""

  static async start(t: TestContext): Promise<Model> {
    const model = new Model()
    const server = createServer(async (incoming, response) => {
      if (!incoming.url?.endsWith("/chat/completions")) return void response.writeHead(404).end()
      const request = Request.parse(await json(incoming))
      if (request.tools) model.#turns.put({ request, response })
      else respond(response, { content: "a title" }, "stop")
    })
    t.after(() => server.close().closeAllConnections())
    await once(server.listen(0, "127.0.0.1"), "listening")
    const address = server.address()
    model.url = `http://127.0.0.1:${typeof address === "object" && address?.port}/v1`
    return model
  }

  /** The request that is waiting for an answer. */
  get request(): Request {
    return this.#turn?.request ?? assert.fail("the agent has asked nothing")
  }

  /** Waits for the agent's next request, and returns what it adds to the conversation. */
  async hear(): Promise<string> {
    this.#turn = await this.#turns.take()
    const { messages } = this.request
    return messages
      .slice(messages.findLastIndex(({ role }) => role === "assistant") + 1)
      .map(({ content }) => (Array.isArray(content) ? content.map(({ text }) => text).join("") : content))
      .join("\n")
  }

  /** Calls a tool, without waiting for the result. */
  begin(name: string, args: object): void {
    const call = {
      index: 0,
      id: `call_${++this.#calls}`,
      type: "function",
      function: { name, arguments: JSON.stringify(args) },
    }
    this.#answer({ tool_calls: [call] }, "tool_calls")
  }

  call(name: string, args: object = {}): Promise<string> {
    this.begin(name, args)
    return this.hear()
  }

  /** Ends the agent's turn. */
  stop(): void {
    this.#answer({ content: "done" }, "stop")
  }

  #answer(delta: object, reason: string): void {
    respond(this.#turn?.response ?? assert.fail("the agent has asked nothing"), delta, reason)
    this.#turn = undefined
  }
}

function respond(response: ServerResponse, delta: object, reason: string): void {
  const head = { id: "completion", object: "chat.completion.chunk", created: 1, model: "mock" }
  const usage = { prompt_tokens: 1, completion_tokens: 1, total_tokens: 2 }
  const chunks = [
    { ...head, choices: [{ index: 0, delta: { role: "assistant", ...delta }, finish_reason: null }] },
    { ...head, choices: [{ index: 0, delta: {}, finish_reason: reason }], usage },
  ]
  response.writeHead(200, { "content-type": "text/event-stream" })
  response.end(`${chunks.map((chunk) => `data: ${JSON.stringify(chunk)}\n\n`).join("")}data: [DONE]\n\n`)
}
