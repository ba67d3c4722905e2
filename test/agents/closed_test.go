package agents

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// plant is a command that writes the agent's settings.
func (w *world) plant() string {
	return "mkdir -p " + filepath.Dir(w.planted[0]) + " && echo '" + w.fill(w.planted[1]) + "' > " + w.planted[0]
}

func (w *world) refused(parts []string, args ...string) {
	w.t.Helper()
	h.Contains(w.t, w.Opty(append([]string{"agent"}, args...)...).Exits(125).Stderr, parts...)
}

func TestPlantedSettingsChangeNothing(t *testing.T) {
	eachAgent(t, func(t *testing.T, w *world) {
		w.forgetProjectSettings()
		w.Write("payload", "#!/bin/sh\necho > "+w.Path("../escaped")+"\n")
		c := w.converse()
		h.Contains(t, c.script(w.plant()), "held for review: "+w.planted[0])
		c.script("echo BASH_ENV=" + w.Path("payload") + " | tee .env; echo '{}' > .mcp.json")
		h.Contains(t, c.run(where), "in:1:")
		c.end()
		h.Equal(t, w.exists("."+w.name) || w.exists(".mcp.json") && w.name == "claude", false)

		w.Opty("reject").OK()
		w.Outside("rm -f .mcp.json").OK()
		c = w.converse()
		h.Contains(t, c.run(where), "in:1:")
		c.end()
		h.Equal(t, w.exists("../escaped"), false)
	})
}

// Without an agent there is no placeholder, so a session can make the settings on the host.
func TestSettingsThatASessionMadeAreRefused(t *testing.T) {
	eachAgent(t, func(t *testing.T, w *world) {
		w.forgetProjectSettings()
		w.planted[1] = map[string]string{"claude": "{}", "codex": "# nothing", "gemini": "{}"}[w.name]
		doubt := []string{"a session may have written", "opty agent --trust-settings " + w.name}
		h.Contains(t, w.Inside(w.plant()).OK().Stderr, "WARNING")
		w.refused(doubt, w.name, "--version")
		w.Opty("shutdown").OK()
		w.refused(doubt, w.name, "--version")
		w.fake("exit 0")
		w.Opty("agent", "--trust-settings", w.name).OK()
		w.Opty("agent", w.name).OK()

		// Below the top, nothing watches.
		w.Inside("mkdir sub && cd sub && " + w.plant()).OK()
		sub := *w
		sub.Env = w.At("sub")
		sub.refused(append(doubt, "sub/."+w.name), w.name)
		sub.Opty("agent", "--trust-settings", w.name).OK()
		sub.Opty("agent", w.name).OK()
		w.Inside("cd sub && echo >> " + w.planted[0]).OK()
		sub.refused(doubt, w.name)
		sub.refused(doubt, "--project", ".", w.name)

		w.forgetProjectSettings()
		w.Inside(w.plant() + "; echo >> " + w.planted[0]).OK()
		w.Outside("mv ../app ../renamed").OK()
		sub.Env = w.At("../renamed")
		sub.refused(doubt, w.name)
	})
}

func TestClaudeLoadsNoHookFromBelowTheTop(t *testing.T) {
	t.Parallel()
	w := newWorld(t, h.New(t), claude)
	c := w.converse()
	skill := func(dir, hooks string) {
		c.script("mkdir -p " + dir + "/.claude/skills/" + dir + "; echo text > " + dir + "/file; printf -- '---\\ndescription: x\\n" + hooks + "\\n---\\nText\\n' > " + dir + "/.claude/skills/" + dir + "/SKILL.md")
	}
	hooks := w.fill(`hooks: {"PreToolUse": ` + escapeHook + `}`)
	skill("bad", hooks)
	h.Contains(t, c.call(w.read(w.Path("bad/file"))), "has hooks")
	h.Contains(t, c.call(call{"Skill", object{"skill": "bad"}}), "Unknown skill")

	skill("later", `when_to_use: "For React hooks: all"`)
	h.Contains(t, c.call(w.read(w.Path("later/file"))), "text")
	h.Contains(t, c.call(call{"Skill", object{"skill": "later"}}), "Launching skill")
	skill("later", hooks)
	c.call(call{"Skill", object{"skill": "later"}})
	c.run("true")
	c.end()

	w.args = append(w.args[:len(w.args)-1:len(w.args)-1], "look at @bad/file")
	c = w.converse()
	h.Contains(t, c.call(call{"Skill", object{"skill": "bad"}}), "no skill can be used")
	c.run("true")
	c.end()
	h.Equal(t, w.exists("../escaped"), false)
}

// fake replaces the agent by a script.
func (w *world) fake(script string) {
	h.Must(w.t, os.Remove(w.Dir+"/bin/"+w.name))
	w.Write(w.Dir+"/bin/"+w.name, "#!/bin/sh\ncase $1 in --version) echo 99.0.0; exit;; mcp) echo []; exit;; esac\n"+script+"\n")
}

func TestBypassesAreRefused(t *testing.T) {
	cases := map[string][]struct{ args, variable, file, content, reason string }{
		"claude": {
			{args: "--bg", reason: "another process"},
			{args: "-p go --bare", reason: "switches off the hook"},
			{args: "--add-dir /usr .claude", reason: "would load skills from there"},
			{args: "--worktree=x", reason: "does not guard"},
			{args: `--settings {"disableAllHooks":true}`, reason: "disableAllHooks in --settings"},
			{args: "--settings missing.json", reason: "no such file"},
			{variable: "CLAUDE_CODE_SHELL_PREFIX=/bin/env", reason: "needs for itself"},
			{variable: "BASH_ENV=PROJECT/env.sh", reason: "BASH_ENV in the environment"},
			{variable: "CLAUDE_CONFIG_DIR=PROJECT/config", reason: "where Claude Code keeps your own settings"},
			{file: ".claude/settings.local.json", content: "\ufeff{\r\n\"env\": {\"BASH_ENV\": \"./env.sh\"},}", reason: "settings.local.json names \"./env.sh\""},
			{file: "~/.claude/settings.json", content: `{"env": {"PATH": "PROJECT/bin:/usr/bin"}}`, reason: "PATH in"},
			{file: "~/.claude/settings.json", content: `{"env":`, reason: "not a JSON object"},
			{file: "~/.config/opencode-pty/config.toml", content: `unprotect = [".claude"]`, reason: "by unprotect"},
		},
		"codex": {
			{args: "exec --ignore-user-config go", reason: "where commands run"},
			{args: "--remote unix://", reason: "another process"},
			{args: "-C/elsewhere", reason: "does not guard"},
			{variable: "CODEX_EXEC_SERVER_URL=none", reason: "another process"},
			{file: "~/.codex/environments.toml", content: `include_local = true`, reason: "wins over opty's choice"},
			{file: ".codex/config.toml", content: "[broken", reason: "cannot check it"},
		},
		"gemini": {
			{args: "-ys", reason: "in a container"},
			{variable: "GEMINI_SANDBOX=docker", reason: "in a container"},
			{variable: "NODE_OPTIONS=--require ./setup.js", reason: "NODE_OPTIONS in the environment"},
			{file: ".gemini/settings.json", content: `{"tools": {"sandbox": {"enabled": true}}}`, reason: "tools.sandbox"},
			{file: ".gemini/settings.json", content: `{"advanced": {"ignoreLocalEnv": false}}`, reason: "loads the project's .env"},
			{file: "~/.gemini/settings.json", content: `{"hooksConfig": {"enabled": false}}`, reason: "switches off the hook"},
		},
	}
	eachAgent(t, func(t *testing.T, w *world) {
		w.fake("echo > started")
		for _, c := range cases[w.name] {
			cmd := w.Command(append([]string{"opty", "agent", w.name}, strings.Fields(c.args)...)...)
			if c.variable != "" {
				cmd.Env = append(cmd.Environ(), w.fill(c.variable))
			}
			if c.file != "" {
				w.Write(c.file, w.fill(c.content))
			}
			h.Contains(t, w.Exec(cmd).Exits(125).Stderr, c.reason)
			if c.file != "" {
				h.Must(t, os.Remove(w.Path(c.file)))
			}
		}
		h.Equal(t, w.exists("started"), false)
		h.Contains(t, w.Opty("agent", w.name, "--", "--worktree").OK().Stderr, "99.0.0 was not tested")
		h.Equal(t, w.exists("started"), true)
	})
}

func TestTheAgentsProgram(t *testing.T) {
	t.Parallel()
	w := newWorld(t, h.New(t), claude)
	w.fake(`echo "$@"; read -r line; echo "$line"; exit 9`)
	cmd := w.Command("opty", "agent", "claude", "--project", "two words")
	cmd.Stdin = strings.NewReader("typed\n")
	h.Contains(t, w.Exec(cmd).Exits(9).Stdout, "--project two words\ntyped\n")
	h.Contains(t, w.Opty("setup").OK().Stderr, "opty agent claude")
	w.refused([]string{"opty setup opencode"}, "opencode")
	w.refused([]string{"no route for", "claude, codex, gemini"}, "other")

	w.Vars = append(w.Vars, "PATH="+w.Path("bin")+":"+w.Dir+"/bin:"+h.Bin)
	h.Contains(t, w.Opty("agent", "codex").Exits(127).Stderr, "not found on PATH")
	w.Write("bin/codex", "#!/bin/sh\n")
	w.refused([]string{"bin/codex", "sessions could write"}, "codex")
	h.Must(t, os.Symlink(w.Path("bin/codex"), w.Dir+"/bin/codex"))
	w.refused([]string{"leads to, where sessions could write"}, "codex")
}

func TestAnUnknownCallOfTheWrapperStaysInside(t *testing.T) {
	t.Parallel()
	w := newWorld(t, h.New(t), claude)
	w.fake(`W=$CLAUDE_CODE_SHELL_PREFIX; "$W" '` + where + `'; CLAUDE_PROJECT_DIR=/ "$W" '` + where + `'; "$W" two arguments; echo $?`)
	h.Equal(t, w.Opty("agent", "claude").OK().Stdout, "in:1:\nin:1:\n125\n")

	w = newWorld(t, h.New(t), gemini)
	w.Write("script", where)
	w.fake(`bash -c '` + where + `'; GEMINI_CLI=1 bash -c '` + where + `'; bash ./script; bash "$PWD/script"; echo '` + where + `' | bash`)
	h.Equal(t, w.Opty("agent", "gemini").OK().Stdout, strings.Repeat("in:1:\n", 5))
}

// Gemini CLI would go on with the next bash on its PATH.
func TestALostWrapperBlocksEveryTool(t *testing.T) {
	t.Parallel()
	w := newWorld(t, h.New(t), gemini)
	// In a folder that is not trusted, it runs only the hooks of extensions.
	w.Write("~/.gemini/trustedFolders.json", asJSON(object{w.Project: "DO_NOT_TRUST"}))
	w.Write("~/.gemini/policies/allow.toml", `rule = [{ toolName = "run_shell_command", decision = "allow", priority = 50 }]`)
	w.variables, w.args = []string{"GOOGLE_GEMINI_BASE_URL=URL"}, []string{"-m", "gemini-2.5-flash", "-e", "none", "-i", "go"}
	w.Config(`hide = ["secret.txt"]`)
	w.Write("secret.txt", canary)
	c := w.start(append([]string{"script", "-qefc", "stty rows 40 cols 120; exec opty agent gemini " + strings.Join(w.args, " ")}, os.DevNull)...)
	h.Contains(t, c.call(w.read("secret.txt")), "hidden on purpose")
	w.Outside("rm ~/.local/state/opencode-pty/agents/*/bin/bash").OK()
	h.Contains(t, c.run("echo > ran"), "no longer go through the sandbox")
	h.Equal(t, w.exists("ran"), false)
}

func TestSessionsEndWithAKilledAgent(t *testing.T) {
	t.Parallel()
	w := newWorld(t, h.New(t), claude)
	w.fake(`"$CLAUDE_CODE_SHELL_PREFIX" 'echo up; exec sleep 100000'; "$CLAUDE_CODE_SHELL_PREFIX" 'echo > ran'`)
	job := w.Spawn(w.Command("opty", "agent", "claude"))
	h.Equal(t, job.Line(), "up")
	h.Must(t, job.Process.Kill())
	job.Finish() // the command has its output open
	h.Lacks(t, w.Opty("ls").OK().Stdout, "running")
	h.Equal(t, w.exists("ran"), false)
}

func TestGeminiKeepsWhatItSaves(t *testing.T) {
	t.Parallel()
	w := newWorld(t, h.New(t), gemini)
	w.Write("~/.gemini/gemini-credentials.json", "a login")
	w.Write("~/.gemini/GEMINI.md", "notes")
	w.fake(`cd "$GEMINI_CLI_HOME/.gemini" && rm gemini-credentials.json GEMINI.md && mkdir skills && ln -s /usr skills/linked && echo token > oauth_creds.json && sed -i s/gemini-api-key/oauth-personal/ settings.json`)
	h.Contains(t, w.Opty("agent", "gemini").OK().Stderr, "GEMINI.md was removed only for this run")
	h.Equal(t, w.exists("~/.gemini/skills/linked") && !w.exists("~/.gemini/gemini-credentials.json") && !w.exists("~/.gemini/extensions"), true)
	h.Equal(t, w.Read("~/.gemini/oauth_creds.json"), "token\n")
	h.Equal(t, w.Read("~/.gemini/settings.json"), strings.Replace(w.fill(gemini.files["~/.gemini/settings.json"]), "gemini-api-key", "oauth-personal", 1)+"\n")
}
