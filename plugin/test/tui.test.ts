// What the user sees before approving, in each real TUI under tmux.
import assert from "node:assert/strict"
import { it } from "node:test"
import { setTimeout } from "node:timers/promises"
import { Model } from "./model.ts"
import { configure } from "./opencode.ts"
import { idIn, OPENCODE, PATIENCE, script, World } from "./world.ts"

for (const version of ["v2", "v1"] as const) {
  void it(`the approval prompt of OpenCode ${version} shows all that would run`, PATIENCE, async (t) => {
    const world = await World.create(t)
    const model = await Model.start(t)
    configure(world, version, model, { "*": "ask" })
    world.write("dist/a", "")
    const socket = `${world.root}/run/tmux`
    const tmux = (...args: string[]) => world.run("tmux", "-S", socket, ...args)
    // In the foreground, so that it ends with the test, and takes the agent's terminal along.
    world.spawn(["tmux", "-S", socket, "-f", "/dev/null", "-D"])
    const until = async <T>(look: () => Promise<T | undefined>) => {
      for (;;) {
        const found = await look().catch(() => undefined)
        if (found !== undefined) return found
        await setTimeout(50, undefined, { signal: t.signal })
      }
    }
    const agent = [OPENCODE[version], ...(version === "v2" ? ["--standalone"] : []), "--prompt", "go"]
    await until(() => tmux("-N", "new-session", "-d", "-x", "120", "-y", "50", "-c", world.project, ...agent))
    const prompt = async () => /Permission required.*Allow once/s.exec(await tmux("capture-pane", "-p"))?.[0]
    // A first frame may be incomplete.
    const shown = (pattern: RegExp) => until(async () => pattern.exec((await prompt()) ?? "") ?? undefined)
    // Repeated, since a prompt may be drawn before it takes keys.
    const approve = () => until(async () => ((await prompt()) ? void (await tmux("send-keys", "Enter")) : true))
    await model.hear()

    const call = script("rm -rf dist\nexec cat")
    model.begin("pty_spawn", call)
    await shown(/sh -c 'rm -rf dist.*exec cat'/s)
    assert.ok(world.has("dist"))
    await approve()
    const id = idIn(await model.hear())
    const record = model.request.messages.flatMap((message) => message.tool_calls ?? [])
    assert.deepEqual(JSON.parse(record[0]?.function.arguments ?? ""), call)

    model.begin("pty_write", { id, data: "typed first\\r\\x1b[2Kthen\\x03 more\\n" })
    await shown(/<stdin> typed first\\r\\x1b\[2Kthen\\x03 more\\n/)
    await approve()
    await model.hear()
    await world.ended(id)
    assert.equal(world.has("dist"), false)

    // The agent must have stopped writing before its home is removed.
    await tmux("kill-session")
    await world.until(() => !world.has(".opencode"))
  })
}
