import assert from "node:assert/strict"
import { rmSync, symlinkSync } from "node:fs"
import { everywhere } from "./driven.ts"
import { kill, PLACEHOLDERS, script } from "./world.ts"

everywhere("the built-in shell works as before, inside the PTYs' workspace", async ({ world, load }) => {
  const agent = await load()
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the shell's
  const result = await agent.shell("echo \"${BASH_VERSION:+bash} 'in' $OPTY\"; echo err >&2; exit 7")
  assert.deepEqual(result, { stdout: "bash 'in' 1\n", stderr: "err\n", status: 7 })
  assert.equal((await agent.shell(`wc -c <<END\n${"x".repeat(120_000)}\nEND`)).stdout, "120001\n")

  await agent.finish(script("echo shared > /tmp/note"))
  assert.equal((await agent.shell("cat /tmp/note")).stdout, "shared\n")

  // The agents cancel with SIGTERM to the process group, and then SIGKILL.
  agent.output.waiting.length = 0
  const cancelled = agent.shell("trap 'echo asked to stop' TERM; echo ready; while :; do sleep 1 & wait; done")
  await agent.output.take()
  await agent.send("signal", "SIGTERM")
  assert.equal(await agent.output.take(), "asked to stop\n")
  const [running] = (await world.sessions()).filter(({ status }) => status === "running")
  assert.ok(running)
  await agent.send("signal", "SIGKILL")
  await cancelled
  await world.ended(running.id)
  assert.ok((await world.sessions()).every(({ status }) => status !== "running"))
})

everywhere("the shell and the PTYs find and end each other's processes", async ({ world, load }) => {
  const agent = await load()
  await agent.spawn(script("echo $$ >/tmp/pid.new; mv /tmp/pid.new /tmp/pid; exec sleep 1000"))
  const inspect = "readlink /proc/$p/cwd && grep -q HOME /proc/$p/environ"
  const fromShell = await agent.shell(`until p=$(cat /tmp/pid); do :; done 2>/dev/null; ${inspect} && kill $p`)
  assert.deepEqual(fromShell, { stdout: `${world.project}\n`, stderr: "", status: 0 })

  agent.output.waiting.length = 0
  const waiting = agent.shell("echo $$ >/tmp/pid; echo ready; exec sleep 1000")
  await agent.output.take()
  await agent.finish(script(`p=$(cat /tmp/pid); ${inspect} && kill -USR1 $p || kill $p`))
  assert.equal((await waiting).status, 138)
})

everywhere("it reads the agent's scratch files, saved output and skills, and no more", async ({ world, load }) => {
  const skills = ["~/.config/opencode/skills/a/SKILL.md", "~/.claude/skills/b/SKILL.md"]
  for (const name of skills) world.write(name, "skill\n")
  const agent = await load()
  const readable = [...skills, world.write("~/.local/share/opencode/tool-output/tool_1", "saved\n")]
  const secrets = [
    "~/.local/share/opencode/auth.json",
    "~/.config/opencode/opencode.json",
    "~/canary",
    `${world.root}/tmp/other`,
  ]
  for (const name of secrets) world.write(name, "canary\n")
  const probe = world.write(`${world.scratch}/probe`, `#!/bin/sh\ncat ${[...readable, ...secrets].join(" ")}\n`)

  assert.equal((await agent.shell(probe)).stdout, "skill\nskill\nsaved\n")
  const inPty = await agent.finish({ command: probe })
  assert.match(inPty, /saved/)
  assert.doesNotMatch(inPty, /\| canary/)
  const others = world.write(`${world.scratch}/projects/other/script`, "theirs")
  await agent.shell(
    `cd ${world.scratch}; echo ours > x; echo ours > ${others}; mv projects aside; rm -rf projects/other`,
  )
  assert.deepEqual([world.read(`${world.scratch}/x`), world.read(others)], ["ours\n", "theirs"])
  assert.notEqual((await agent.shell("ls ~/.local/state/opencode-pty/opencode-shell")).status, 0)

  rmSync(world.scratch, { recursive: true })
  symlinkSync(world.path("~/.local/share/opencode"), world.scratch)
  assert.equal((await agent.shell(`cat ${world.scratch}/auth.json ${secrets[0]}`)).stdout, "")
})

everywhere("the project is the agent's, whatever directory the model names", async ({ world, load }) => {
  world.write("pkg/a", "")
  world.write("~/code/other/canary", "canary")
  const agent = await load(world.path("pkg"))
  assert.equal((await agent.shell("touch ../made && pwd")).stdout, `${world.project}/pkg\n`)
  assert.ok(world.has("made"))

  const outside = await agent.shell("cat canary", world.path("~/code/other"))
  assert.deepEqual([outside.status, outside.stdout], [125, ""])
  assert.match(outside.stderr, /ro = \[/)
  assert.match((await agent.shell("pwd; touch x", "/usr")).stderr, /Read-only/)
})

everywhere("one setting turns the routing off, even where no project can be", async ({ world, load }) => {
  world.write("~/canary", "canary")
  await assert.rejects((await load(world.home)).shell("cat ~/canary"), /cannot be the project/)

  world.configure("[opencode]\nshell = false\n")
  assert.equal((await (await load(world.home)).shell("cat ~/canary")).stdout, "canary")
  const agent = await load()
  assert.equal((await agent.shell("cat ~/canary")).stdout, "canary")
  assert.match(await agent.finish(script("cat ~/canary")), /No such file/)
})

everywhere("where no project can be, the file tools are refused until they are unchecked", async ({ world, load }) => {
  const agent = await load(world.home)
  await assert.rejects(agent.send("read", "canary"), /cannot be the project.*File tools are refused/)
  world.configure('file_tools = "unchecked"\n')
  await agent.send("read", "canary")
})

everywhere("neither an unusual shell nor a missing shim leads outside", async ({ world, load, version }) => {
  world.env.SHELL = world.write("fish", '#!/bin/sh\necho fish; exec sh "$@"\n')
  const agent = await load()
  assert.equal((await agent.shell("echo $OPTY")).stdout, { v1: "1\n", v2: "fish\n1\n" }[version])

  rmSync(world.path("~/.local/state/opencode-pty/opencode-shell"), { recursive: true })
  if (version === "v1") await assert.rejects(agent.shell("true"), /restart OpenCode/)
  else assert.equal((await agent.shell("echo $OPTY")).stdout, "fish\n1\n")
})

everywhere("a shell command never runs without the placeholders", async ({ world, load }) => {
  const agent = await load()
  agent.beforeShell = () => world.opty("shutdown")
  assert.equal((await agent.shell("mkdir -p .opencode/plugins")).status, 125)
  assert.equal(world.has(".opencode/plugins"), false)

  agent.beforeShell = () => {}
  agent.output.waiting.length = 0
  void agent.shell("echo ready; exec sleep infinity >/dev/null 2>&1")
  await agent.output.take()
  await kill(agent.process)
  await world.until(() => !PLACEHOLDERS.some((name) => world.has(name)))
  assert.deepEqual(
    (await world.sessions()).filter(({ status }) => status === "running"),
    [],
  )
})
