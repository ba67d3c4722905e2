import assert from "node:assert/strict"
import { cpSync, renameSync } from "node:fs"
import { everywhere } from "./driven.ts"
import { BIN, kill, NEEDS_ROOT, PLACEHOLDERS, script } from "./world.ts"

everywhere("a deleted session loses its PTYs and can spawn no more", async ({ world, load }) => {
  const agent = await load()
  const doomed = await agent.spawn({ command: "cat", notifyOnExit: true })
  const other = await agent.spawn({ command: "cat" }, "ses_b")
  const prompts = agent.pause()
  const inFlight = assert.rejects(agent.spawn({ command: "touch", args: ["x"] }), /Session has been deleted/)
  const allow = await prompts.take()

  await agent.send("delete", "ses_a")
  await inFlight
  allow()
  await assert.rejects(agent.call("pty_read", { id: doomed }), /PTY session not found/)
  assert.deepEqual(await world.sessions(), [{ id: other, status: "running" }])
  await assert.rejects(agent.spawn({ command: "cat" }), /Session has been deleted/)

  await world.opty("shutdown")
  await assert.rejects(agent.spawn({ command: "cat" }), /Session has been deleted/)
  assert.equal(world.has("x"), false)
  assert.deepEqual(agent.notices.waiting, [])
})

everywhere("unloading ends every PTY, and so does SIGKILL of the agent", async ({ world, load }) => {
  const [unloaded, killed] = await Promise.all([load(), load()])
  await unloaded.spawn(script("trap '' TERM HUP; cat"))
  const id = await killed.spawn({ command: "cat" })

  await unloaded.send("unload")
  assert.deepEqual(await world.sessions(), [{ id, status: "running" }])
  await assert.rejects(unloaded.spawn({ command: "cat" }), /unloaded/)
  await assert.rejects(unloaded.shell("true"), /unloaded/)
  assert.deepEqual(
    PLACEHOLDERS.filter((name) => world.has(name)),
    PLACEHOLDERS,
  )

  await kill(killed.process)
  await world.until(() => !PLACEHOLDERS.some((name) => world.has(name)))
  assert.deepEqual(await world.sessions(), [])
})

everywhere("a supervisor is started on demand, and again when it has gone", async ({ world, load }) => {
  await world.opty("shutdown")
  world.env.OPTY_SOCKET = `${world.root}/run/${"long".repeat(30)}/supervisor.sock`
  const agent = await load()
  const id = await agent.spawn({ command: "cat" })

  const prompts = agent.pause()
  const inFlight = assert.rejects(agent.spawn({ command: "cat" }), /supervisor/)
  await prompts.take()
  await world.opty("shutdown")
  await inFlight
  agent.decide = () => {}
  await assert.rejects(agent.call("pty_read", { id }), /PTY session not found/)
  assert.match(await agent.finish(script("echo again")), /again/)

  await world.opty("shutdown")
  assert.match((await agent.shell("touch .opencode/planted.js")).stderr, /held for review: \.opencode/)
  assert.equal(world.has(".opencode/planted.js"), false)
})

everywhere("the socket is found where opty looks for it", async ({ world, load }) => {
  await world.opty("shutdown")
  Object.assign(world.env, { OPTY_SOCKET: undefined, XDG_RUNTIME_DIR: `${world.root}/run` })
  const id = await (await load()).spawn({ command: "cat" })
  assert.deepEqual(await world.sessions(), [{ id, status: "running" }])
  assert.ok(world.has(`${world.root}/run/opencode-pty/supervisor.sock`))
})

everywhere("without one of its programs it refuses, and names the cause", async ({ world, load }) => {
  const bin = `${world.root}/bin`
  cpSync(BIN, bin, { recursive: true })
  await world.run(`${bin}/opty`, "setup", "opencode")

  for (const program of ["opencode-pty-client", "opencode-pty-supervisor", "opty"]) {
    await world.opty("shutdown")
    renameSync(`${bin}/${program}`, `${bin}/away`)
    const agent = await load()
    const namesIt = (error: unknown) => String(error).includes("ENOENT") && String(error).includes(program)
    assert.ok(namesIt(await agent.reports.take()))
    await assert.rejects(agent.spawn({ command: "touch", args: ["x"] }), namesIt)
    await assert.rejects(agent.call("pty_list"), namesIt)
    await assert.rejects(agent.shell("touch x"), namesIt)
    assert.equal(world.has("x"), false)

    renameSync(`${bin}/away`, `${bin}/${program}`)
    assert.match(await agent.finish(script("echo repaired")), /repaired/)
    await kill(agent.process)
  }
})

everywhere(
  "a supervisor pinned to the agent's process admits the plugin, but not the shell",
  async ({ world, load }) => {
    const pidFile = world.write(`${world.root}/agent.pid`, "1\n")
    await world.supervise("--client-pidfile", pidFile)
    const agent = await load()
    await assert.rejects(agent.call("pty_list"), /not the main process/)

    world.write(pidFile, `${agent.process.pid}\n`)
    assert.match(await agent.finish(script("echo admitted")), /admitted/)
    await assert.rejects(agent.shell("true"), /main process.*shell = false/)

    world.configure("[opencode]\nshell = false\n")
    const restarting = load()
    world.write(pidFile, `${world.newest?.pid}\n`)
    const restarted = await restarting
    assert.equal((await restarted.shell("echo outside$OPTY")).stdout, "outside\n")
    assert.match(await restarted.finish(script("echo admitted")), /admitted/)
  },
  NEEDS_ROOT,
)
