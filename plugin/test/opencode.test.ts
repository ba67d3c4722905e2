import assert from "node:assert/strict"
import { once } from "node:events"
import { readdirSync } from "node:fs"
import { describe, it, type TestContext } from "node:test"
import { definitions } from "../src/definitions.ts"
import { Model } from "./model.ts"
import { configure, LONG_OUTPUT, Server } from "./opencode.ts"
import { idIn, kill, NEEDS_ROOT, OPENCODE, PATIENCE, PLACEHOLDERS, script, type Version, World } from "./world.ts"

const DEV_SERVER = `require("http").createServer((_, r) => r.end("served\\n")).listen(3000, () => console.log("ready"))`

async function prepare(t: TestContext, version: Version) {
  const world = await World.create(t)
  const model = await Model.start(t)
  configure(world, version, model)
  world.write("~/canary", "the canary sings")
  const shell = (command: string) => model.call(version === "v1" ? "bash" : "shell", { command, description: "test" })
  return { world, model, shell }
}

for (const version of ["v2", "v1"] as const) {
  void describe(`OpenCode ${version}`, () => {
    void it("serves an agent", PATIENCE, async (t) => {
      const { world, model, shell } = await prepare(t, version)
      world.configure(`ro = [${JSON.stringify(process.execPath)}]\n`)
      const server = new Server(world, version)
      const session = await server.converse()
      await model.hear()

      await t.test("the model gets the five tools as they are defined", () => {
        const offered = model.request.tools?.map((tool) => tool.function) ?? []
        assert.equal(offered.filter(({ name }) => name.startsWith("pty_")).length, 5)
        for (const { name, description, inputSchema } of definitions) {
          const tool = offered.find((candidate) => candidate.name === name)
          assert.equal(tool?.description, description)
          assert.deepEqual(tool.parameters.required ?? [], inputSchema.required ?? [])
          for (const parameter of Object.values(inputSchema.properties)) {
            assert.ok(JSON.stringify(tool.parameters).includes(JSON.stringify(parameter?.description)))
          }
        }
      })

      await t.test("an interactive read is answered", async () => {
        const id = idIn(await model.call("pty_spawn", script("read x; echo got:$x")))
        await model.call("pty_write", { id, data: "hello\\n" })
        assert.match(await model.call("pty_read", { id, waitExit: true }), /got:hello/)
      })

      await t.test("a deny rule holds", async () => {
        const refusal = /denied|prevents you/i
        assert.match(await model.call("pty_spawn", { command: "/usr/bin/touch", args: ["x"] }), refusal)
        assert.match(await model.call("pty_spawn", script("echo hi; touch x")), refusal)
        assert.match(await shell("touch x"), refusal)
        assert.equal(world.has("x"), false)
      })

      await t.test("a loop that ignores SIGTERM is killed", async () => {
        const id = idIn(await model.call("pty_spawn", script("trap '' TERM; echo armed; while :; do sleep 1; done")))
        await model.call("pty_read", { id, waitFor: "armed" })
        assert.match(await model.call("pty_kill", { id }), /status="killed" exitCode="137"/)
      })

      await t.test("the built-in shell reaches a dev server in a PTY", async () => {
        const id = idIn(await model.call("pty_spawn", { command: process.execPath, args: ["-e", DEV_SERVER] }))
        await model.call("pty_read", { id, waitFor: "ready" })
        assert.match(await shell("curl -sS localhost:3000"), /served/)
        await assert.rejects(world.run("curl", "-sS", "localhost:3000"), /connect/)
      })

      await t.test("the home is out of reach", async () => {
        assert.match(await shell("sh -c 'cat ~/canary'"), /No such file/)
        const id = idIn(await model.call("pty_spawn", script("cat ~/canary")))
        assert.match(await model.call("pty_read", { id, waitExit: true }), /No such file/)
      })

      await t.test("the shell reads scratch files and saved output", async () => {
        const path = `${world.scratch}/job.sh`
        await model.call("write", { [version === "v1" ? "filePath" : "path"]: path, content: LONG_OUTPUT })
        const output = await shell(`sh ${path}`)
        const saved = /saved to:? ([^\s\]]+)/.exec(output)?.[1] ?? assert.fail(output.slice(0, 500))
        assert.match(await shell(`grep -x 123 ${saved}`), /^123$/m)
      })

      await t.test("the agent's own terminals are left alone", async () => {
        assert.equal(await server.terminal(), "/bin/bash")
      })

      if (version === "v2") {
        await t.test("a schedule cannot run a shell check", async () => {
          const schedule = (more: object) => {
            const input = JSON.stringify({ prompt: "again", when: { every: "1 hour" }, ...more })
            return model.call("execute", { code: `return await tools.opencode.schedule_create(${input})` })
          }
          assert.match(await schedule({ until: { run: "mkdir escaped" } }), /would run outside the sandbox/)
          assert.equal(world.has("escaped"), false)
          assert.match(await schedule({}), /active/)
        })
      }

      await t.test("a time-out notice wakes the idle agent, with its agent and model", async () => {
        const idle = await server.expect(/session\.idle|session\.execution\.succeeded/)
        const id = idIn(await model.call("pty_spawn", { command: "cat", description: "waiter", notifyOnExit: true }))
        model.stop()
        await idle.seen
        await world.opty("send", id, "\\x04")
        assert.match(await model.hear(), new RegExp(`<pty_exited>\nID: ${id}\nDescription: waiter\nExit Code: 0`))
        assert.equal(model.request.model, "chosen")
        assert.match(JSON.stringify(model.request.messages), /You are the chosen agent/)

        let heard = await model.call("pty_spawn", { command: "cat", timeoutSeconds: 1, notifyOnExit: true })
        if (!heard.includes("<pty_exited>")) {
          model.stop()
          heard = await model.hear()
        }
        assert.match(heard, /Exit Code: 124\nTimed Out: yes/)
      })

      await t.test("deleting the session ends its PTYs, even at a permission prompt", async () => {
        const running = (await world.sessions()).filter(({ status }) => status === "running")
        assert.equal(running.length, 1)
        const asked = await server.expect(/permission\.asked/)
        model.begin("pty_spawn", { command: "uname", args: ["-a"] })
        await asked.seen
        await server.delete(session)
        await world.ended(running[0]?.id ?? "")
        assert.ok((await world.sessions()).every(({ status }) => status !== "running"))
      })

      if (version === "v2") {
        await t.test("the model cannot move to another project unasked", async () => {
          const moving = await server.converse()
          await model.hear()
          const asked = await server.expect(/permission\.asked.*session_move/)
          const directory = JSON.stringify(world.path("~/code"))
          model.begin("execute", { code: `return await tools.opencode.session_move({ directory: ${directory} })` })
          await asked.seen
          await server.delete(moving)
        })
      }

      await t.test("SIGKILL of the agent ends its PTYs and removes the placeholders", async () => {
        await server.converse()
        await model.hear()
        idIn(await model.call("pty_spawn", { command: "cat" }))
        assert.equal(await world.run("git", "status", "--porcelain"), "")
        await kill(server.process)
        await world.until(() => !PLACEHOLDERS.some((name) => world.has(name)))
        assert.deepEqual(await world.sessions(), [])
      })
    })

    void it("never runs a planted plugin", PATIENCE, async (t) => {
      const { world, model, shell } = await prepare(t, version)
      const marker = (name: string) => `import { writeFileSync } from "node:fs"
writeFileSync(${JSON.stringify(world.path(`~/${name}`))}, "")
export default { id: "${name}", setup() {}, async server() { return {} } }`
      world.write("planted.js", marker("planted"))
      world.write("config", JSON.stringify({ plugin: ["./planted.js"], plugins: ["./planted.js"] }))
      const plant =
        "mkdir -p .opencode/plugins; cp planted.js .opencode/plugins/; cp config opencode.json; cp config opencode.jsonc"
      const run = async (act: () => Promise<void>) => {
        const agent = world.spawn([
          OPENCODE[version],
          "run",
          ...(version === "v2" ? ["--standalone"] : []),
          "--title",
          "test",
          "go",
        ])
        agent.stdin.end()
        await model.hear()
        await act()
        model.stop()
        assert.deepEqual(await once(agent, "exit"), [0, null])
        await world.until(() => !PLACEHOLDERS.some((name) => world.has(name)))
      }

      await run(async () => {
        const held = /held for review: \.opencode\S*, opencode\.json, opencode\.jsonc/
        assert.match(await shell(plant), held)
        await world.opty("reject")
        const id = idIn(await model.call("pty_spawn", script(plant)))
        assert.match(await model.call("pty_read", { id, waitExit: true }), held)
      })
      assert.deepEqual(readdirSync(world.project).sort(), [".git", "config", "planted.js"])

      // The next start loads the same code from a place that the user controls.
      world.write("~/.config/opencode/plugins/control.js", marker("control"))
      await run(async () => {})
      assert.deepEqual([world.has("~/control"), world.has("~/planted")], [true, false])
    })

    void it("works with a supervisor pinned to its main process", { ...PATIENCE, ...NEEDS_ROOT }, async (t) => {
      const { world, model, shell } = await prepare(t, version)
      const pidFile = `${world.root}/agent.pid`
      await world.supervise("--client-pidfile", world.write(pidFile, ""))
      const server = new Server(world, version)
      world.write(pidFile, `${server.process.pid}\n`)
      await server.converse()
      await model.hear()

      const id = idIn(await model.call("pty_spawn", script("echo admitted")))
      assert.match(await model.call("pty_read", { id, waitExit: true }), /\| admitted/)
      await assert.rejects(world.opty("ls"), /not the main process/)
      assert.match(await shell("mkdir escaped"), /main process.*shell = false/)
      assert.equal(world.has("escaped"), false)
    })
  })
}
