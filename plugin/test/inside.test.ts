// OpenCode as a whole inside `opty run`.
import assert from "node:assert/strict"
import { once } from "node:events"
import { it } from "node:test"
import { everywhere } from "./driven.ts"
import { Model } from "./model.ts"
import { configure } from "./opencode.ts"
import { BIN, OPENCODE, PATIENCE, World } from "./world.ts"

for (const version of ["v2", "v1"] as const) {
  void it(`inside a session, the plugin leaves OpenCode ${version} as it is`, PATIENCE, async (t) => {
    const world = await World.create(t)
    const model = await Model.start(t)
    configure(world, version, model)
    world.write("~/canary", "the canary sings")
    world.write("~/.config/opencode/.gitignore", "") // as after a first start outside
    world.write(
      world.plugin,
      `${world.read(world.plugin)}\n;(await import("node:fs")).writeFileSync("/tmp/loaded", "loaded")`,
    )
    const flags = [
      ...["--ro", OPENCODE[version], "--ro", world.path("~/.config/opencode")],
      ...["--host-port", new URL(model.url).port],
      ...Object.keys(world.env).flatMap((name) => (name.startsWith("OPENCODE_") ? ["-e", name] : [])),
    ]
    const run = [OPENCODE[version], "run", ...(version === "v2" ? ["--standalone"] : []), "--title", "test", "go"]
    const agent = world.spawn([`${BIN}/opty`, "run", ...flags, "--", ...run])
    agent.stdin.end()
    await model.hear()

    assert.deepEqual(
      model.request.tools?.filter((tool) => tool.function.name.startsWith("pty_")),
      [],
    )
    const command = "echo $(cat /tmp/loaded) $OPTY | tee /tmp/note"
    assert.match(await model.call(version === "v1" ? "bash" : "shell", { command }), /loaded 1/)
    const read = (path: string) => model.call("read", { [version === "v1" ? "filePath" : "path"]: path })
    assert.match(await read("/tmp/note"), /loaded 1/)
    assert.match(await read(world.path("~/canary")), /not found/i)
    model.stop()
    assert.deepEqual(await once(agent, "exit"), [0, null])
  })
}

everywhere("what a project can set does not pass for being inside", async ({ world, load }) => {
  world.write("~/canary", "canary")
  world.write(".opty/empty", "")
  world.env.OPTY = "1"
  assert.match((await (await load()).shell("cat ~/canary")).stderr, /No such file/)
})
