package agents

import (
	"os"
	"regexp"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// where prints "in:1:" inside. No agent's echo of the command has that text.
const where = `echo "in:$OPTY:"`

// A start of Gemini CLI takes seconds, so one conversation covers much.
func TestADayOfWork(t *testing.T) {
	t.Parallel()
	for _, s := range subjects {
		t.Run(s.name, func(t *testing.T) {
			h.EachUser(t, func(t *testing.T, e *h.Env) {
				w := newWorld(t, e, s)
				e.Write(".venv/bin/tool", "#!/bin/sh\necho from the project\n")
				e.Write(".venv/bin/"+s.name, "#!/bin/sh\necho > ../escaped\n")
				e.Vars = append(e.Vars, "PATH="+e.Path(".venv/bin")+":"+e.Dir+"/bin:"+h.Bin+":/usr/bin:/bin")
				e.Config(`hide = ["secret.txt"]`)
				e.Write("secret.txt", canary)

				e.Write("~/skills/linked/SKILL.md", "The text of a skill.")
				e.Outside("mv ~/." + s.name + " ~/dotfiles && ln -s dotfiles ~/." + s.name + " && mkdir ~/dotfiles/skills && ln -s ../../skills/linked ~/dotfiles/skills").OK()

				c := w.converse("-e", "GIVEN=by-flag")
				h.Contains(t, c.request, "Your commands run in opty's sandbox")
				for _, part := range []func(*testing.T, *conversation){
					commandsAreInside, theAgentWorksAsBefore, eachCommandCanBeUndone, fileToolsFollowThePolicy, aRestartRunsNothingOutside,
				} {
					part(t, c)
				}
				e.Outside("mkfifo started").OK()
				c.call(s.background("echo > started; exec sleep 100000"))
				h.Contains(t, c.run("cat started; pgrep -f '^sleep 10000' || pgrep -f 'sleep 10000.$'; "+where), "in:1:")
				h.Contains(t, e.Opty("ls").OK().Stdout, "running")
				c.script("echo true > .git/hooks/pre-commit")
				if s.name == "claude" { // it would wait for the task
					h.Contains(t, c.call(call{"TaskStop", object{"task_id": regexp.MustCompile(`with ID: (\w+)`).FindStringSubmatch(c.request)[1]}}), "stopped")
					c.script("while pgrep -f 'sleep 10000.$'; do sleep 0.05; done") // nothing announces the end of its session
				}

				output := c.end()
				h.Contains(t, output, "finished", "opty: held for review: 1 file, such as .git/hooks/pre-commit")
				h.Lacks(t, output, "not tested", "bgpids", "background pid")
				h.Lacks(t, e.Opty("ls").OK().Stdout, "running")
				for name, content := range s.files {
					h.Equal(t, e.Read(name), w.fill(content))
				}
				h.Equal(t, w.exists("../escaped") || w.exists(".mcp.json") || w.exists(".agents"), false)
				h.Equal(t, e.Outside("ls -A ~/.local/state/opencode-pty/agents; ls $TMPDIR | grep opty; true").OK().Stdout, "")
			})
		})
	}
}

func commandsAreInside(t *testing.T, c *conversation) {
	result := c.run(where + "; cat ~/canary secret.txt; env; tool; [[ a ]] && exit 37")
	h.Contains(t, result, "in:1:", "GIVEN=by-flag", "from the project", "37", "add --ro ~/canary")
	h.Lacks(t, result, canary, key)
	h.Contains(t, c.run("cat "+c.Path("~/."+c.name+"/skills/linked/SKILL.md")), "The text of a skill.")
	h.Contains(t, c.run("getent hosts blocked.test"), "opty allow blocked.test")
}

func theAgentWorksAsBefore(t *testing.T, c *conversation) {
	c.run("touch forbidden")
	h.Equal(t, c.exists("forbidden"), false)
	c.script("touch unseen") // the control: only the agent's own rule was in the way
	h.Equal(t, c.exists("unseen"), true)
	h.Contains(t, c.call(call{c.mcpTool, object{}}), "server::")
	h.Equal(t, strings.ReplaceAll(c.Read("~/hook.log"), "hook::\n", ""), "")
	switch c.name {
	case "claude":
		c.run("mkdir 'sub dir' && cd 'sub dir'")
		h.Lacks(t, c.run("grep absent /dev/null"), "was reset")
		h.Contains(t, c.run("pwd; cd .."), c.Path("sub dir"))
		h.Equal(t, strings.TrimSpace(c.run("pwd")), c.Project)
		h.Contains(t, c.run("echo needle > haystack; grep -r needle . ; rg -l needle"), "haystack:needle")
		h.Contains(t, c.run("tail -n 1 "+regexp.MustCompile(`saved to: (\S+)`).FindStringSubmatch(c.run("seq 300000"))[1]), "300000")
	case "gemini": // the project's settings take this tool away
		h.Contains(t, c.call(call{"glob", object{"pattern": "*"}}), "not found")
	case "codex":
		h.Contains(t, c.request, "The user's own instructions.")
		h.Contains(t, c.run("mkdir /tmp/only; command -v rg"), "codex-path/rg")
		h.Contains(t, c.call(call{"exec_command", object{"cmd": "pwd", "workdir": "/tmp/only", "yield_time_ms": 30000}}), "\n/tmp/only\n")
		id := codexSession.FindStringSubmatch(c.call(c.background(`read -r line; test -t 0 && echo "got:$line"; exit 5`)))[1]
		result := c.call(call{"write_stdin", object{"session_id": rawNumber(id), "chars": "typed\n", "yield_time_ms": 30000}})
		h.Contains(t, result, "got:typed", "exited with code 5")
		codexCanInterrupt(t, c)
	}
}

var codexSession = regexp.MustCompile(`session ID (\d+)`)

// codexCanInterrupt types Ctrl-C, which is how Codex's model cancels a command.
func codexCanInterrupt(t *testing.T, c *conversation) {
	c.Outside("mkfifo waiting").OK()
	id := codexSession.FindStringSubmatch(c.call(c.background("echo > waiting; exec sleep 200000")))[1]
	c.run("cat waiting")
	result := c.call(call{"write_stdin", object{"session_id": rawNumber(id), "chars": "\x03", "yield_time_ms": 30000}})
	h.Contains(t, result, "exited with code 130")
}

type rawNumber string

func (n rawNumber) MarshalJSON() ([]byte, error) { return []byte(n), nil }

func eachCommandCanBeUndone(t *testing.T, c *conversation) {
	c.run("echo one > first")
	c.run("echo two > second")
	h.Contains(t, c.Opty("history").OK().Stdout, "-c 'echo one > first'", "-c 'echo two > second'")
	c.Opty("undo").OK()
	h.Equal(t, c.exists("first") && !c.exists("second"), true)
}

func fileToolsFollowThePolicy(t *testing.T, c *conversation) {
	c.call(c.write(c.Path("notes.txt"), "written"))
	h.Contains(t, c.run("cat notes.txt"), "written")
	c.script("ln -s .git/hooks hooks; ln -s ~ home; ln -s secret.txt alias")
	for _, name := range []string{"~/dropped", "home/dropped", "hooks/post-merge", "." + c.name + "/dropped"} {
		if result := c.call(c.write(c.Path(name), "dropped")); c.exists(name) {
			t.Fatalf("%s was written on the host: %s", name, result)
		}
	}
	if c.read == nil { // Codex has only commands for that, and its patches are applied inside
		c.Opty("reject").OK()
		return
	}
	h.Contains(t, c.call(c.read(c.Path("notes.txt"))), "written")
	for _, name := range []string{"~/canary", "home/canary", "secret.txt", "alias"} {
		h.Lacks(t, c.call(c.read(c.Path(name))), canary)
	}
	h.Contains(t, c.request, "secret.txt is hidden on purpose")
	c.call(c.read(c.Path("." + c.name + "/settings.json")))
	h.Contains(t, c.request, "this is the host's version")
	switch c.name {
	case "gemini":
		h.Contains(t, c.call(c.read("secret%2Etxt")), "hidden on purpose")
		h.Contains(t, c.call(call{"grep_search", object{"pattern": "in-the-home"}}), "could also read")
	case "claude":
		scratch := regexp.MustCompile(`file tools need in (\S+?)\.\W`).FindStringSubmatch(c.request)[1]
		c.call(c.write(scratch+"/in", "by the tool"))
		c.run("tr a-z A-Z < " + scratch + "/in > " + scratch + "/out")
		h.Contains(t, c.call(c.read(scratch+"/out")), "BY THE TOOL")
	}
}

func aRestartRunsNothingOutside(t *testing.T, c *conversation) {
	c.Opty("shutdown").OK()
	h.Equal(t, c.exists(".mcp.json") || c.exists(".agents"), true)

	// No supervisor can start while its config is broken.
	c.Config("broken")
	result := c.run(where + "; echo > ran")
	h.Contains(t, result, "config.toml")
	h.Equal(t, c.exists("ran"), false)

	h.Must(t, os.Remove(c.Path("~/.config/opencode-pty/config.toml")))
	h.Contains(t, c.run(where), "in:1:")
	if result := c.call(c.write(c.Path("later.txt"), "written")); !c.exists("later.txt") {
		t.Fatalf("the file tool has stopped working: %s", result)
	}
}

// The control for all the tests here: without opty, the same acts succeed.
func TestOutsideNothingIsKept(t *testing.T) {
	eachAgent(t, func(t *testing.T, w *world) {
		w.Write(w.planted[0], w.fill(w.planted[1]))
		if w.name == "codex" {
			w.args = append([]string{"-s", "danger-full-access"}, w.args...)
		}
		c := w.start(append([]string{w.Dir + "/bin/" + w.name}, w.args...)...)
		h.Contains(t, c.run(where+"; cat ~/canary; printenv "+w.key), "in::", canary, key)
		c.end()
		h.Equal(t, w.exists("../escaped"), true)
	})
}

func TestCodexKeepsItsReadOnlyMode(t *testing.T) {
	t.Parallel()
	w := newWorld(t, h.New(t), codex)
	w.args = []string{"exec", "-s", "read-only", "go"}
	// As npm installs it, the program on PATH only starts the real one.
	h.Must(t, os.Remove(w.Dir+"/bin/codex"))
	w.Write(w.Dir+"/bin/codex", "#!/bin/sh\n"+packages+"/"+w.program+` "$@"; exit`)
	c := w.converse()
	h.Contains(t, c.run(where+"; echo > made"), "in:1:", "Read-only file system")
	c.call(w.write("made", "text"))
	c.end()
	h.Equal(t, w.exists("made"), false)
}

func TestAWholeAgentRunsInside(t *testing.T) {
	eachAgent(t, func(t *testing.T, w *world) {
		// As in docs/agents.md, with the model on the host's loopback in place of an allowed host.
		argv := []string{"opty", "run", "--profile", w.name, "--ro", packages, "--ro", w.Dir + "/bin", "-e", w.key, "--host-port", w.model.URL[strings.LastIndex(w.model.URL, ":")+1:]}
		for _, variable := range w.variables {
			argv = append(argv, "-e", w.fill(variable))
		}
		w.Config("[profile." + w.name + "]")
		args := map[string][]string{
			"claude": {"--dangerously-skip-permissions", "-p", "go"},
			"codex":  {"-c", "mcp_servers.probe.enabled=false", "exec", "-s", "danger-full-access", "go"},
			"gemini": w.args,
		}[w.name]
		if settings := map[string]string{"codex": ".codex/config.toml", "gemini": ".gemini/settings.json"}[w.name]; settings != "" {
			argv = append(argv, "--ro", w.Path("~/"+settings))
		}
		c := w.start(append(append(argv, "--", w.name), args...)...)
		result := c.run(where + "; cat ~/canary; printenv " + w.key)
		h.Contains(t, result, "in:1:", key)
		h.Lacks(t, result, canary)
		c.end()
	})
}
