import assert from "node:assert/strict"
import { once } from "node:events"
import { readdirSync } from "node:fs"
import { it } from "node:test"
import { Driven, everywhere } from "./driven.ts"
import { Model } from "./model.ts"
import { configure } from "./opencode.ts"
import { kill, OPENCODE, PATIENCE, PLACEHOLDERS, script, World } from "./world.ts"

// Writes each name in place, after moving it, and after removing it. Ends with what the session then sees.
const PLANT = `plant() { if [ $name = .opencode ]; then mkdir -p $1 && echo planted > $1/a.js; else echo planted > $1; fi; }
for level in . pkg pkg/app; do
  for name in ${PLACEHOLDERS.join(" ")}; do
    plant $level/$name
    mv $level/$name $level/aside; rm -rf $level/aside; plant $level/$name
    rm -rf $level/$name; plant $level/$name
  done
done 2>/dev/null
mv pkg aside 2>/dev/null && echo "moved pkg"
grep -Rl planted . --exclude-dir=.git | wc -l`

everywhere("sessions can plant nothing at any level that the agent reads", async ({ world, load }) => {
  world.write("pkg/app/opencode.json", '{"mine": true}')
  const status = () => world.run("git", "status", "--porcelain", "--untracked-files=all")
  const exclude = world.read(".git/info/exclude")
  const agent = await load(world.path("pkg/app"))

  assert.equal((await agent.shell(PLANT, world.project)).stdout, "15\n")
  assert.match(await agent.finish(script(PLANT, { workdir: world.project })), /\n0\| 15\n/)
  assert.equal(await world.run("sh", "-c", "grep -Rl planted . --exclude-dir=.git | wc -l"), "0\n")
  assert.equal(await status(), "?? pkg/app/opencode.json\n")

  world.write("opencode.jsonc", '{"edited": true}')
  await agent.send("unload")
  assert.equal(await status(), "?? opencode.jsonc\n?? pkg/app/opencode.json\n")
  assert.deepEqual(readdirSync(world.project).sort(), [".git", "opencode.jsonc", "pkg"])
  assert.deepEqual(readdirSync(world.path("pkg"), { recursive: true }).sort(), ["app", "app/opencode.json"])
  assert.equal(world.read("pkg/app/opencode.json"), '{"mine": true}')
  assert.equal(world.read(".git/info/exclude"), exclude)
})

everywhere("placeholders that a crash left are removed at the next start", async ({ world, load }) => {
  const supervisor = await world.supervise()
  const agent = await load()
  await kill(supervisor)
  await kill(agent.process)
  assert.deepEqual(readdirSync(world.project).sort(), [".git", ...PLACEHOLDERS])

  await world.opty("denials")
  assert.deepEqual(readdirSync(world.project), [".git"])
})

for (const version of ["v2", "v1"] as const) {
  void it(`OpenCode ${version} starts among placeholders, and leaves them as they are`, PATIENCE, async (t) => {
    const world = await World.create(t)
    const model = await Model.start(t)
    configure(world, version, model)
    await new Driven(world, process.execPath, "v2", world.project).send("tools")
    const links = () => readdirSync(world.project, { withFileTypes: true }).filter((entry) => entry.isSymbolicLink())
    assert.equal(links().length, 4)

    const flags = version === "v2" ? ["--standalone"] : []
    const agent = world.spawn([OPENCODE[version], "run", ...flags, "--title", "test", "go"])
    agent.stdin.end()
    await model.hear()
    model.stop()
    assert.deepEqual(await once(agent, "exit"), [0, null])
    assert.equal(links().length, 4)
    assert.equal(await world.run("git", "status", "--porcelain"), "")
  })
}
