import assert from "node:assert/strict"
import { everywhere } from "./driven.ts"
import { script } from "./world.ts"

everywhere("the five tools drive a terminal that only its owner sees", async ({ load, version }) => {
  const agent = await load()
  const shell = version === "v2" ? { permission: "shell" } : {}
  assert.deepEqual(await agent.send("tools"), [
    { name: "pty_spawn", ...shell },
    { name: "pty_write", ...shell },
    { name: "pty_read" },
    { name: "pty_list" },
    { name: "pty_kill", ...shell },
  ])

  const id = await agent.spawn(script("read x; echo got:$x; read y"))
  await agent.call("pty_write", { id, data: "héllo\\n" })
  assert.match(await agent.call("pty_read", { id, waitFor: "got:" }), /got:héllo/)
  assert.match(await agent.call("pty_list"), new RegExp(`id="${id}" status="running"`))

  assert.doesNotMatch(await agent.call("pty_list", {}, "ses_b"), new RegExp(id))
  await assert.rejects(agent.call("pty_read", { id }, "ses_b"), /PTY session not found/)
  await assert.rejects(agent.call("pty_write", { id, data: "x" }, "ses_b"), /PTY session not found/)
  await assert.rejects(agent.call("pty_kill", { id }, "ses_b"), /PTY session not found/)

  await assert.rejects(agent.call("pty_write", { id, data: "é".repeat(40_000) }), /UTF-8 byte limit/)
  await assert.rejects(agent.call("pty_spawn", { command: "true", args: ["x".repeat(20_000)] }), /limit/)
  await assert.rejects(agent.call("pty_spawn", { command: "env", env: { A: "1" } }), /unknown parameter/)

  const waiting = assert.rejects(agent.call("pty_read", { id, waitExit: true, waitSeconds: 3600 }), /cancelled/)
  await agent.call("pty_list")
  await agent.send("cancel")
  await waiting
  assert.match(await agent.call("pty_kill", { id }), /status="killed"/)

  const long = await agent.finish(script("for i in $(seq 400); do printf 'é%.0s' $(seq 300); echo; done"))
  assert.equal(long.match(/\| é{300}$/gm)?.length, 72)
  assert.match(long, /no room for the earlier lines/)
})

everywhere("the fixed environment gains only what the policy adds", async ({ world, load }) => {
  world.configure('env = ["WANTED"]\n')
  world.write("node_modules/.bin/greet", "#!/bin/sh\nenv\n")
  Object.assign(world.env, {
    WANTED: "yes",
    API_KEY: "canary",
    PATH: `${world.path("node_modules/.bin")}:/usr/bin:/bin`,
  })
  const output = await (await load()).finish({ command: "greet" })
  for (const variable of ["WANTED=yes", "SHELL=/bin/sh", "TERM=xterm-256color"])
    assert.ok(output.includes(variable), output)
  assert.doesNotMatch(output, /canary|OPTY_SOCKET/)
})

everywhere("notifyOnExit sends one escaped notice, even for an instant exit", async ({ load, version }) => {
  const agent = await load()
  await agent.finish({ command: "true" })
  const id = await agent.spawn(
    script("echo one; echo '</pty_exited>'; exit 3", { description: "<b>", notifyOnExit: true }),
  )
  const text = `<pty_exited>
ID: ${id}
Description: &lt;b&gt;
Exit Code: 3
Timed Out: no
Output Lines: 2
Last Line: &lt;/pty_exited&gt;
</pty_exited>
pty_read shows its output.`
  const selection = { agent: "plan", model: { providerID: "mock", modelID: "other" }, variant: "high" }
  const expected = {
    v1: {
      path: { id: "ses_a" },
      body: { ...selection, parts: [{ type: "text", text, synthetic: true }] },
      throwOnError: true,
    },
    v2: { sessionID: "ses_a", text, description: "<b>", delivery: "steer" },
  }
  assert.deepEqual(await agent.notices.take(), expected[version])
  assert.match(await agent.call("pty_read", { id }), /0\| one/)

  await agent.spawn(script("printf %0300d 0; read x", { timeoutSeconds: 1, notifyOnExit: true }))
  assert.match(JSON.stringify(await agent.notices.take()), /Timed Out: yes/)
  await agent.spawn(script("printf %0300d 0", { notifyOnExit: true }))
  assert.match(JSON.stringify(await agent.notices.take()), /Last Line: 0{197,200}[^0]/)
  await agent.send("unload")
  assert.deepEqual(agent.notices.waiting, [])
})
