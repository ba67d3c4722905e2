// Runs the real agents, headless and offline.
import assert from "node:assert/strict"
import type { ChildProcess } from "node:child_process"
import { mkdirSync } from "node:fs"
import { createInterface } from "node:readline"
import { object, string } from "zod"
import type { Model } from "./model.ts"
import { OPENCODE, type Version, type World } from "./world.ts"

const PASSWORD = "test"
const SWITCHED_OFF = [
  "AUTOUPDATE",
  "MODELS_FETCH",
  "CLAUDE_CODE",
  "FREE_MODELS",
  "LSP_DOWNLOAD",
  "DEFAULT_PLUGINS",
  "EXTERNAL_SKILLS",
]
/** Has more output than the model is shown. It waits until that is saved, since v1 drops what it has not yet handled at the exit. */
export const LONG_OUTPUT = "seq 30000; until grep -rqx 30000 ~/.local/share/opencode; do sleep 0.05; done"
const RULES = { "*": "allow", "touch *": "deny", "uname *": "ask" }

function config(version: Version, baseURL: string, rules: object): object {
  const limit = { context: 200_000, output: 4096 }
  const endpoint = { baseURL, apiKey: "none" }
  const common = { model: "mock/usual", share: "disabled", lsp: false, formatter: false }
  if (version === "v1") {
    const model = { tool_call: true, limit }
    return {
      ...common,
      autoupdate: false,
      snapshot: false,
      enabled_providers: ["mock"],
      provider: {
        mock: {
          npm: "@ai-sdk/openai-compatible",
          options: endpoint,
          models: { usual: model, chosen: model, "gpt-5": model },
        },
      },
      permission: { bash: rules, external_directory: "allow" },
      agent: { chosen: { mode: "primary", prompt: "You are the chosen agent." } },
    }
  }
  const model = { capabilities: { tools: true }, limit }
  return {
    ...common,
    update: "disable",
    snapshots: false,
    experimental: { schedules: true },
    // These look for servers on well-known ports.
    plugins: ["ollama", "lmstudio", "vllm", "opencode"].map((name) => `-opencode.provider.${name}`),
    providers: {
      mock: {
        package: "@opencode/ai/providers/openai-compatible",
        settings: endpoint,
        models: { usual: model, chosen: model, "gpt-5": model },
      },
    },
    permissions: Object.entries(rules).map(([resource, effect]) => ({ action: "shell", resource, effect })),
    agents: { chosen: { mode: "primary", system: "You are the chosen agent." } },
  }
}

export function configure(world: World, version: Version, model: Model, rules: object = RULES): void {
  world.write("~/.config/opencode/opencode.json", JSON.stringify(config(version, model.url, rules)))
  // Without these two, v1 runs npm when it starts.
  mkdirSync(world.path("~/.config/opencode/node_modules"))
  world.write("~/.config/opencode/package-lock.json", '{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}')
  // It also does for a project's .opencode, and would retry for over a minute.
  world.env.npm_config_fetch_retries = "0"
  for (const name of SWITCHED_OFF) world.env[`OPENCODE_DISABLE_${name}`] = "1"
  world.env.OPENCODE_SERVER_PASSWORD = PASSWORD
}

/** `opencode serve`, in the world's project. */
export class Server {
  readonly process: ChildProcess
  readonly #world: World
  readonly #version: Version
  readonly #url: Promise<string>

  constructor(world: World, version: Version) {
    const child = world.spawn([OPENCODE[version], "serve", "--hostname", "127.0.0.1", "--port", "0"])
    child.stderr.pipe(process.stderr, { end: false })
    this.process = child
    this.#world = world
    this.#version = version
    this.#url = new Promise((found, failed) => {
      child.on("exit", () => failed(new Error("the agent ended before it listened")))
      createInterface({ input: child.stdout }).on("line", (line) => {
        const url = /http:\/\/127\.0\.0\.1:\d+/.exec(line)
        if (url) found(url[0])
      })
    })
  }

  /** Starts a conversation with an agent and a model that are not the defaults, and returns its ID. */
  async converse(modelID = "chosen"): Promise<string> {
    const Session = object({ id: string() })
    if (this.#version === "v1") {
      const { id } = Session.parse(await (await this.#request("POST", "/session", { title: "test" })).json())
      const model = { providerID: "mock", modelID }
      await this.#request("POST", `/session/${id}/prompt_async`, {
        agent: "chosen",
        model,
        parts: [{ type: "text", text: "go" }],
      })
      return id
    }
    const location = { directory: this.#world.project }
    const created = await this.#request("POST", "/session", {
      title: "test",
      agent: "chosen",
      model: { providerID: "mock", id: modelID },
      location,
    })
    const { id } = object({ data: Session }).parse(await created.json()).data
    await this.#request("POST", `/session/${id}/prompt`, { text: "go" })
    return id
  }

  async delete(session: string): Promise<void> {
    await this.#request("DELETE", `/session/${session}`)
  }

  /** Opens one of the agent's own terminals, and returns the program that it runs. */
  async terminal(): Promise<string> {
    const Terminal = object({ command: string() })
    const reply = await (await this.#request("POST", "/pty", {})).json()
    return this.#version === "v1" ? Terminal.parse(reply).command : object({ data: Terminal }).parse(reply).data.command
  }

  /** Subscribes to the agent's events. `seen` resolves at the first that matches. */
  async expect(pattern: RegExp): Promise<{ seen: Promise<void> }> {
    const { body } = await this.#request("GET", "/event")
    const follow = async () => {
      for await (const text of body?.pipeThrough(new TextDecoderStream()) ?? []) {
        if (pattern.test(text)) return
      }
      assert.fail(`no event matched ${pattern}`)
    }
    return { seen: follow() }
  }

  async #request(method: string, path: string, body?: object): Promise<Response> {
    const response = await fetch((await this.#url) + (this.#version === "v2" ? "/api" : "") + path, {
      method,
      headers: { "content-type": "application/json", authorization: `Basic ${btoa(`opencode:${PASSWORD}`)}` },
      body: body ? JSON.stringify(body) : null,
    })
    if (!response.ok) assert.fail(`${method} ${path}: ${response.status} ${await response.text()}`)
    return response
  }
}
