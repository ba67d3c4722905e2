import assert from "node:assert/strict"
import { mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs"
import { everywhere, type Question } from "./driven.ts"
import { script } from "./world.ts"

function denying(rule: RegExp) {
  return ({ resources }: Question) => assert.ok(!resources.some((resource) => rule.test(resource)), "denied by a rule")
}

everywhere("the agent is asked in its own terms, and a denial blocks", async ({ world, load, version }) => {
  const agent = await load()
  const id = await agent.spawn({ command: "/bin/cat", args: ["-u"] })
  const resources = ["/bin/cat -u", "cat -u"]
  const metadata = { command: "/bin/cat -u" }
  const expected = {
    v1: { permission: "bash", patterns: resources, always: [], metadata },
    v2: { sessionID: "ses_a", agent: "plan", action: "shell", resources, metadata },
  }
  assert.deepEqual(
    agent.asked.map(({ raw }) => raw),
    [expected[version]],
  )

  agent.decide = denying(/^touch |secret/)
  const spellings = [
    { command: "touch", args: ["x"] },
    { command: "/usr/bin/touch", args: ["x"] },
    script("echo hi; 'touch' x"),
    script("echo $(touch x) | cat"),
  ]
  for (const args of spellings) await assert.rejects(agent.spawn(args), /denied by a rule/)
  assert.equal(world.has("x"), false)
  assert.equal((await world.sessions()).length, 1)

  await assert.rejects(agent.call("pty_write", { id, data: "s\\x65cret\\n" }), /denied by a rule/)
  assert.deepEqual(agent.asked.at(-1)?.resources, ["<stdin> secret\n"])
  await agent.call("pty_write", { id, data: "plain\\n" })
  assert.doesNotMatch(await agent.call("pty_read", { id, waitFor: "plain" }), /secret/)
})

everywhere("a workdir outside the project must be visible and permitted", async ({ world, load }) => {
  world.configure('ro = ["~/data"]\n')
  for (const name of ["~/data/a", "~/private/a", "sub/a"]) world.write(name, "")
  symlinkSync(world.path("~/data"), world.path("to-data"))
  symlinkSync(world.path("~/private"), world.path("to-private"))
  const agent = await load()

  assert.match(await agent.finish({ command: "pwd", workdir: "sub" }), /an app\/sub$/m)
  assert.match(await agent.finish(script("pwd; touch b", { workdir: "to-data" })), /home\/data\n.*Read-only/)
  assert.deepEqual(
    agent.asked.map(({ action }) => action),
    ["shell", "external_directory", "shell"],
  )
  assert.deepEqual(agent.asked[1]?.resources, [`${world.home}/data/*`])

  await assert.rejects(agent.spawn({ command: "pwd", workdir: "to-private" }), /ro = \[.*private"\]/)
  await assert.rejects(agent.spawn({ command: "pwd", workdir: "missing" }), /missing.*ENOENT/)
  await assert.rejects(agent.spawn({ command: "pwd", workdir: "sub/a" }), /ENOTDIR/)
  assert.equal(agent.asked.length, 3)

  agent.decide = denying(/\/data\/\*$/)
  await assert.rejects(agent.spawn({ command: "pwd", workdir: world.path("~/data") }), /denied by a rule/)
})

everywhere("a workdir that changes during the permission wait is refused", async ({ world, load }) => {
  for (const name of ["a", "b"]) mkdirSync(world.path(name))
  symlinkSync("a", world.path("link"))
  const agent = await load()
  const changes = {
    link: () => {
      rmSync(world.path("link"))
      symlinkSync("b", world.path("link"))
    },
    a: () => {
      renameSync(world.path("a"), world.path("moved"))
      mkdirSync(world.path("a"))
    },
    b: () => {
      renameSync(world.path("b"), world.path("~/b"))
      symlinkSync(world.path("~/b"), world.path("b"))
    },
  }
  for (const [workdir, change] of Object.entries(changes)) {
    agent.decide = change
    await assert.rejects(agent.spawn({ command: "true", workdir }), /changed while waiting/)
  }
  assert.deepEqual(await world.sessions(), [])
})

everywhere("slots are reserved before any wait, and given back", async ({ load }) => {
  const agent = await load()
  const five = () => Array.from({ length: 5 }, () => agent.spawn({ command: "cat" }))

  agent.decide = denying(/cat/)
  await Promise.all(five().map((spawn) => assert.rejects(spawn, /denied by a rule/)))

  const prompts = agent.pause()
  const cancelled = five().map((spawn) => assert.rejects(spawn, /cancelled/))
  const tooLate = await Promise.all(cancelled.map(() => prompts.take()))
  await agent.send("cancel")
  await Promise.all(cancelled)
  for (const allow of tooLate) allow()

  const spawns = five()
  const open = await Promise.all(spawns.map(() => prompts.take()))
  await assert.rejects(agent.spawn({ command: "cat" }), /PTY session limit reached/)
  for (const allow of open) allow()
  assert.equal(new Set(await Promise.all(spawns)).size, 5)
  assert.equal((await agent.call("pty_list")).match(/status="running"/g)?.length, 5)
})
