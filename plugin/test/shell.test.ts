import assert from "node:assert/strict"
import { rmSync, symlinkSync } from "node:fs"
import { everywhere } from "./driven.ts"
import { kill, STAND_INS, script } from "./world.ts"

everywhere("the built-in shell works as before, inside the PTYs' workspace", async ({ world, load }) => {
  const host = await load()
  // biome-ignore lint/suspicious/noTemplateCurlyInString: it is the shell's
  const result = await host.shell("echo \"${BASH_VERSION:+bash} 'in' $OPTY\"; echo err >&2; exit 7")
  assert.deepEqual(result, { stdout: "bash 'in' 1\n", stderr: "err\n", status: 7 })
  assert.equal((await host.shell(`wc -c <<END\n${"x".repeat(120_000)}\nEND`)).stdout, "120001\n")

  await host.finish(script("echo shared > /tmp/note"))
  assert.equal((await host.shell("cat /tmp/note")).stdout, "shared\n")

  // The hosts cancel with SIGTERM to the process group, and then SIGKILL.
  host.output.waiting.length = 0
  const cancelled = host.shell("trap 'echo asked to stop' TERM; echo ready; while :; do sleep 1 & wait; done")
  await host.output.take()
  await host.send("signal", "SIGTERM")
  assert.equal(await host.output.take(), "asked to stop\n")
  const [running] = (await world.sessions()).filter(({ status }) => status === "running")
  assert.ok(running)
  await host.send("signal", "SIGKILL")
  await cancelled
  await world.ended(running.id)
  assert.ok((await world.sessions()).every(({ status }) => status !== "running"))
})

everywhere("the shell and the PTYs find and end each other's processes", async ({ world, load }) => {
  const host = await load()
  await host.spawn(script("echo $$ >/tmp/pid.new; mv /tmp/pid.new /tmp/pid; exec sleep 1000"))
  const inspect = "readlink /proc/$p/cwd && grep -q HOME /proc/$p/environ"
  const fromShell = await host.shell(`until p=$(cat /tmp/pid); do :; done 2>/dev/null; ${inspect} && kill $p`)
  assert.deepEqual(fromShell, { stdout: `${world.project}\n`, stderr: "", status: 0 })

  host.output.waiting.length = 0
  const waiting = host.shell("echo $$ >/tmp/pid; echo ready; exec sleep 1000")
  await host.output.take()
  await host.finish(script(`p=$(cat /tmp/pid); ${inspect} && kill -USR1 $p || kill $p`))
  assert.equal((await waiting).status, 138)
})

everywhere("it reads the host's scratch files, saved output and skills, and no more", async ({ world, load }) => {
  const skills = ["~/.config/opencode/skills/a/SKILL.md", "~/.claude/skills/b/SKILL.md"]
  for (const name of skills) world.write(name, "skill\n")
  const host = await load()
  const readable = [...skills, world.write("~/.local/share/opencode/tool-output/tool_1", "saved\n")]
  const secrets = [
    "~/.local/share/opencode/auth.json",
    "~/.config/opencode/opencode.json",
    "~/canary",
    `${world.root}/tmp/other`,
  ]
  for (const name of secrets) world.write(name, "canary\n")
  const probe = world.write(`${world.scratch}/probe`, `#!/bin/sh\ncat ${[...readable, ...secrets].join(" ")}\n`)

  assert.equal((await host.shell(probe)).stdout, "skill\nskill\nsaved\n")
  const inPty = await host.finish({ command: probe })
  assert.match(inPty, /saved/)
  assert.doesNotMatch(inPty, /\| canary/)
  assert.match((await host.shell(`touch ${world.scratch}/x`)).stderr, /Read-only/)
  assert.notEqual((await host.shell("ls ~/.local/state/opencode-pty/opencode-shell")).status, 0)

  rmSync(world.scratch, { recursive: true })
  symlinkSync(world.path("~/.local/share/opencode"), world.scratch)
  assert.equal((await host.shell(`cat ${world.scratch}/auth.json ${secrets[0]}`)).stdout, "")
})

everywhere("the project is the host's, whatever directory the model names", async ({ world, load }) => {
  world.write("pkg/a", "")
  world.write("~/code/other/canary", "canary")
  const host = await load(world.path("pkg"))
  assert.equal((await host.shell("touch ../made && pwd")).stdout, `${world.project}/pkg\n`)
  assert.ok(world.has("made"))

  const outside = await host.shell("cat canary", world.path("~/code/other"))
  assert.deepEqual([outside.status, outside.stdout], [125, ""])
  assert.match(outside.stderr, /ro = \[/)
  assert.match((await host.shell("pwd; touch x", "/usr")).stderr, /Read-only/)
})

everywhere("one setting turns the routing off, even where no project can be", async ({ world, load }) => {
  world.write("~/canary", "canary")
  await assert.rejects((await load(world.home)).shell("cat ~/canary"), /cannot be the project/)

  world.configure("[opencode]\nshell = false\n")
  assert.equal((await (await load(world.home)).shell("cat ~/canary")).stdout, "canary")
  const host = await load()
  assert.equal((await host.shell("cat ~/canary")).stdout, "canary")
  assert.match(await host.finish(script("cat ~/canary")), /No such file/)
})

everywhere("neither an unusual shell nor a missing shim leads outside", async ({ world, load, version }) => {
  world.env.SHELL = world.write("fish", '#!/bin/sh\necho fish; exec sh "$@"\n')
  const host = await load()
  assert.equal((await host.shell("echo $OPTY")).stdout, { v1: "1\n", v2: "fish\n1\n" }[version])

  rmSync(world.path("~/.local/state/opencode-pty/opencode-shell"), { recursive: true })
  if (version === "v1") await assert.rejects(host.shell("true"), /restart OpenCode/)
  else assert.equal((await host.shell("echo $OPTY")).stdout, "fish\n1\n")
})

everywhere("a shell command never runs without the stand-ins", async ({ world, load }) => {
  const host = await load()
  host.beforeShell = () => world.opty("shutdown")
  assert.equal((await host.shell("mkdir -p .opencode/plugins")).status, 125)
  assert.equal(world.has(".opencode/plugins"), false)

  host.beforeShell = () => {}
  host.output.waiting.length = 0
  void host.shell("echo ready; exec sleep infinity >/dev/null 2>&1")
  await host.output.take()
  await kill(host.process)
  await world.until(() => !STAND_INS.some((name) => world.has(name)))
  assert.deepEqual(
    (await world.sessions()).filter(({ status }) => status === "running"),
    [],
  )
})
