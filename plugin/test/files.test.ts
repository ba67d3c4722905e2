// OpenCode's own file tools, in the real programs.
import assert from "node:assert/strict"
import { mkdirSync, rmSync, symlinkSync } from "node:fs"
import { dirname } from "node:path"
import { it } from "node:test"
import { Model } from "./model.ts"
import { configure, LONG_OUTPUT, Server } from "./opencode.ts"
import { idIn, PATIENCE, script, World } from "./world.ts"

const SECRET = "the canary sings"
const POLICY = 'hide = [".env", "vault", "KEY"]\nro = ["~/data"]\n'
const FILES = {
  "~/.aws/credentials": SECRET,
  "~/notes/todo": SECRET,
  "~/.local/share/opencode/secret": SECRET,
  ".env": SECRET,
  KEY: SECRET,
  "vault/key.txt": SECRET,
  "a.txt": "the sparrow sings\n",
  "nested/file": "",
  "z/z.txt": "the lark sings\n",
  ".claude/settings.json": "{}",
  "~/data/set": "figures",
  "~/dotfiles/skill/more.md": "a skill's file",
}
const LINKS = {
  "to-aws": "~/.aws",
  "to-new": "~/notes/new",
  "nested/AGENTS.md": "~/notes/todo",
  "z/to-a": "a.txt",
  "~/.config/opencode/skills/linked": "~/dotfiles/skill",
}

for (const version of ["v2", "v1"] as const) {
  void it(`the file tools of OpenCode ${version} obey the policy`, PATIENCE, async (t) => {
    const world = await World.create(t)
    const model = await Model.start(t)
    configure(world, version, model)
    world.configure(POLICY)
    for (const [name, content] of Object.entries(FILES)) world.write(name, content)
    mkdirSync(world.path("~/.config/opencode/skills"))
    for (const [name, target] of Object.entries(LINKS)) symlinkSync(world.path(target), world.path(name))
    const server = new Server(world, version)
    await server.converse()
    await model.hear()

    const at = (name: string) => ({ [version === "v1" ? "filePath" : "path"]: name.replace(/^~/, world.home) })
    const read = (name: string) => model.call("read", at(name))
    const write = (name: string) => model.call("write", { ...at(name), content: "written" })
    const shell = (command: string) => model.call(version === "v1" ? "bash" : "shell", { command })
    const refused = async (call: Promise<string>, reason: RegExp) => {
      assert.match(await call, reason)
      assert.ok(!JSON.stringify(model.request.messages).includes(SECRET))
    }

    await t.test("a read is refused where a command's would be", async () => {
      await refused(read("~/.aws/credentials"), /opty: .*credentials/)
      await refused(read("to-aws/credentials"), /opty: .*credentials/)
      await refused(read("~/.aws"), /opty: .*credentials/)
      await refused(read("~/notes/todo"), /--ro ~\/notes\/todo/)
      await refused(read("~/.local/share/opencode/secret"), /opty: /)
      await refused(read(".env"), /hidden on purpose/)
      await refused(read("/proc/self/environ"), /own version/)
      await refused(model.call("webfetch", { url: `file://${world.home}/notes/todo`, format: "text" }), /http/i)
      if (version === "v2") {
        await refused(model.call("read", { path: "~/notes/todo" }), /--ro ~\/notes\/todo/)
        await refused(read("\u212aEY"), /KEY is hidden/)
      }
      await refused(read("nested/file"), /nested\/AGENTS.md leads to ~\/notes\/todo/)
      assert.match(await read("a.txt"), /sparrow/)
      assert.match(await read("~/data/set"), /figures/)
      assert.match(await read(".claude/settings.json"), /\{\}.*opty: \.claude is protected.*held/s)
      await shell("echo {} > opencode.json")
      await refused(read("opencode.json"), /held for `opty review`, and only a command can read it/)
    })

    await t.test("so is a write, and one to a protected path", async () => {
      await refused(write("to-new"), /--rw ~\/notes/)
      await refused(write("~/data/new"), /read-only.*--rw ~\/data/)
      await refused(write("~/.config/opencode-pty/config.toml"), /opty: /)
      await refused(model.call("edit", { ...at(".env"), oldString: "the", newString: "a" }), /hidden on purpose/)
      const guarded = [".git/hooks/pre-commit", ".mcp.json", ".opencode/plugins/x.js", "opencode.json"]
      for (const name of guarded) await refused(write(name), /is protected.*unprotect = /)
      assert.deepEqual(["~/notes/new", "~/data/new", ...guarded.slice(0, 3)].filter(world.has, world), [])
      if (version === "v2") {
        const code = 'return await tools.opencode.worktree_remove({ directory: "~/notes", force: true })'
        await refused(model.call("execute", { code }), /--rw ~\/notes/)
      }
      await write("new/file")
      await model.call("edit", { ...at("new/file"), oldString: "written", newString: "edited" })
      assert.equal(world.read("new/file"), "edited")
    })

    await t.test("a search gives what it would if the hidden files were not there", async () => {
      await refused(model.call("grep", { pattern: "sings", path: world.home }), /opty: /)
      await refused(model.call("glob", { pattern: "*", path: "to-aws" }), /opty: /)
      await refused(model.call("grep", { pattern: "sings" }), /^Found 2 matches\n(?=.*sparrow)(?=.*lark)/s)
      await refused(model.call("grep", { pattern: "sings", path: "z/to-a" }), /sparrow/)
      const grep = (pattern: string) => model.call("grep", { pattern })
      assert.equal(await grep("canary"), await grep("no such bird"))
      assert.equal(await grep("canary|lark"), await grep("lark"))
      const glob = (pattern: string) => model.call("glob", { pattern })
      assert.equal(await glob("{key,z}.txt"), world.path("z/z.txt"))
      assert.equal(await glob("key.txt"), await glob("no such file"))

      // An output this long could be saved whole, where the model can read it.
      world.write("long", `${"sings ".repeat(300)}\n`.repeat(90))
      await grep("sings")
      await refused(shell("grep -rh canary ~/.local/share/opencode/tool-output; echo searched"), /searched/)
    })

    await t.test("scratch files work both ways, where the model is told to keep them", async () => {
      const told = JSON.stringify([model.request.messages[0], model.request.tools]).match(
        /\/[\w/-]*\/tmp\/opencode[\w/]*/g,
      )
      const [scratch = ""] = told ?? []
      assert.deepEqual(told, [scratch, scratch])
      await write(`${scratch}/in`)
      await shell(`tr a-z A-Z < ${scratch}/in > ${scratch}/out; echo private > /tmp/out.log`)
      assert.match(await read(`${scratch}/out`), /WRITTEN/)
      await shell(`echo shared > ${world.scratch}/x`)
      assert.match(await read(`${world.scratch}/x`), /shared/)
      await refused(write(`${dirname(scratch)}/other/script`), /read-only/)

      assert.match(await read("/tmp/out.log"), /\/tmp\/out.log.*private/s)
      assert.match(await model.call("grep", { pattern: "priv", path: "/tmp/out.log" }), /\n\/tmp\/out.log:\n.*private/)
      assert.doesNotMatch(JSON.stringify(model.request.messages), /opencode-pty\/scratch/)
      await refused(write("/tmp/out.log"), new RegExp(`/tmp of their own.*${scratch}`))

      const id = idIn(await model.call("pty_spawn", script(`ln -s ~/notes ${scratch}/link`)))
      assert.match(await model.call("pty_read", { id, waitExit: true }), /exitCode="0"/)
      await refused(read(`${scratch}/link/todo`), /outside the project/)
      await refused(write(`${scratch}/link/new`), /outside the project/)
      rmSync(world.scratch, { recursive: true })
      await write(`${scratch}/again`)
      assert.equal(world.read(`${scratch}/again`), "written")
    })

    await t.test("OpenCode's saved output, skills and plans stay in reach", async () => {
      const saved = /saved to:? ([^\s\]]+)/.exec(await shell(LONG_OUTPUT))?.[1] ?? assert.fail("nothing was saved")
      assert.match(await read(saved), /123/)
      assert.match(await read("~/.config/opencode/skills/linked/more.md"), /a skill's file/)
      const plan = version === "v1" ? "~/.local/share/opencode/plans/a.md" : "~/.opencode/plan/a.md"
      await write(plan)
      assert.equal(world.read(plan), "written")
    })

    await t.test("a subagent's prompt attaches no file that is refused", async () => {
      const task = { description: "look", prompt: "Look at @~/notes/todo." }
      if (version === "v1") return refused(model.call("task", { ...task, subagent_type: "general" }), /--ro ~\/notes/)
      await refused(model.call("subagent", { ...task, agent: "general" }), /Look at/)
      model.stop()
      await model.hear()
    })

    await t.test("nothing is read or written when no supervisor can start", async () => {
      await world.opty("shutdown")
      rmSync(`${world.root}/run`, { recursive: true })
      world.write(`${world.root}/run`, "")
      try {
        await refused(read("~/notes/todo"), /File tools are refused/)
        await refused(write("unchecked"), /File tools are refused/)
      } finally {
        rmSync(`${world.root}/run`)
        mkdirSync(`${world.root}/run`)
      }
      assert.equal(world.has("unchecked"), false)
      assert.match(await read("a.txt"), /sparrow/)
    })

    await t.test("one setting turns the checks off", async () => {
      world.configure(`${POLICY}file_tools = "unchecked"\n`)
      for (const name of ["~/.aws/credentials", "vault/key.txt"]) assert.ok((await read(name)).includes(SECRET))
      assert.ok((await model.call("grep", { pattern: "canary" })).includes(SECRET))
      await write("to-new")
      assert.equal(world.read("~/notes/new"), "written")
      world.configure(POLICY)
      model.stop()
    })

    await t.test("every path of a patch is checked", async () => {
      await server.converse("gpt-5") // only such a model is offered the tool
      await model.hear()
      const patch = (...lines: string[]) =>
        model.call(version === "v1" ? "apply_patch" : "patch", {
          patchText: ["*** Begin Patch", "*** Add File: added", "+new", ...lines, "*** End Patch"].join("\n"),
        })
      const change = ["@@", "-the sparrow sings", "+the sparrow sleeps"]
      await refused(patch("*** Add File: to-aws/config", "+new"), /credentials/)
      await refused(patch("*** Delete File: .env"), /hidden on purpose/)
      await refused(patch("*** Update File: .git/config", ...change), /is protected/)
      await refused(patch("*** Update File: a.txt", "*** Move to: .mcp.json", ...change), /is protected/)
      assert.equal(world.has("added"), false)
      assert.match(await patch("*** Update File: a.txt", ...change), /Success/)
    })

    await t.test("instructions that lead outside stop the conversation", async () => {
      const stopped = await server.expect(/nothing is sent to the model.*AGENTS.md leads to/)
      model.begin(version === "v1" ? "bash" : "shell", { command: "ln -s ~/notes/todo AGENTS.md" })
      await stopped.seen

      world.configure('ro = ["~/notes/todo"]\n')
      // v2 takes a moment to notice new instructions.
      for (let isSent = false; !isSent; model.stop()) {
        await server.converse()
        await model.hear()
        isSent = JSON.stringify(model.request.messages).includes(SECRET)
      }
    })
  })
}
