// The plugin that each release installed, against today's supervisor.
import assert from "node:assert/strict"
import { copyFileSync, mkdirSync, rmSync, symlinkSync } from "node:fs"
import { basename } from "node:path"
import { it } from "node:test"
import { type Driven, everywhere } from "./driven.ts"
import { BIN, PLACEHOLDERS, script, type World } from "./world.ts"

const RELEASES = (process.env.OPTY_TEST_RELEASES ?? "").split("\n").filter(Boolean)
const CLIENTS = ["opty", "opencode-pty-client"]

void it("the releases were built", { skip: RELEASES.length === 0 && !process.env.CI && "this needs git history" }, () =>
  assert.notEqual(RELEASES.length, 0),
)

for (const release of RELEASES) {
  const plugin = `the plugin of ${basename(release).slice(0, 7)}`

  everywhere(`${plugin} works with that release's clients`, async ({ world, load }) => {
    await install(world, release)
    await exercise(world, await load())
  })

  // An upgrade replaces the programs, and leaves the plugin until the next `opty setup opencode`.
  everywhere(`${plugin} works with today's clients`, async ({ world, load }) => {
    const bin = await install(world, release)
    for (const name of CLIENTS) {
      rmSync(`${bin}/${name}`)
      symlinkSync(`${BIN}/${name}`, `${bin}/${name}`)
    }
    await exercise(world, await load())
  })
}

/** Puts the released clients beside today's supervisor, has them install their plugin, and returns their directory. */
async function install(world: World, release: string): Promise<string> {
  const bin = `${world.root}/installed`
  mkdirSync(bin)
  for (const name of CLIENTS) copyFileSync(`${release}/bin/${name}`, `${bin}/${name}`)
  symlinkSync(`${BIN}/opencode-pty-supervisor`, `${bin}/opencode-pty-supervisor`)
  await world.run(`${bin}/opty`, "setup", "opencode")
  const installed = world.read(world.plugin)
  assert.ok(installed.includes(`${bin}/opty`) && installed.endsWith(world.read(`${release}/plugin/opty.bundle.js`)))
  await world.opty("shutdown") // the plugin has to start one
  return bin
}

async function exercise(world: World, agent: Driven): Promise<void> {
  world.write("~/canary", "canary")
  const id = await agent.spawn(script('read line; echo "got:$line" | tee /tmp/note'))
  assert.ok(agent.asked.some(({ action }) => action === "shell"))
  assert.match(await agent.call("pty_list"), new RegExp(id))
  await agent.call("pty_write", { id, data: "hello\\n" })
  assert.match(await agent.call("pty_read", { id, waitFor: "got:", waitSeconds: 120 }), /got:hello/)

  const notifying = await agent.spawn({ command: "cat", notifyOnExit: true })
  await world.opty("send", notifying, "\\x04")
  assert.match(JSON.stringify(await agent.notices.take()), new RegExp(notifying))

  const shell = await agent.shell("cat /tmp/note ~/canary; echo planted > opencode.json; exit 3")
  assert.deepEqual([shell.stdout, shell.status], ["got:hello\n", 3])
  assert.throws(() => world.read("opencode.json"), /ENOENT/)

  const killed = await agent.spawn({ command: "cat" })
  assert.match(await agent.call("pty_kill", { id: killed }), /status="killed"/)
  const orphaned = await agent.spawn({ command: "cat" }, "ses_b")
  await agent.send("delete", "ses_b")
  await world.ended(orphaned)

  agent.decide = () => assert.fail("denied")
  await assert.rejects(agent.spawn(script("touch made")), /denied/)
  await agent.send("unload")
  await world.until(() => !PLACEHOLDERS.some((name) => world.has(name)))
  assert.equal(world.has("made"), false)
}
