package held

import (
	"strings"
	"syscall"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestAgentsFilesAreHeldOrTold(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		for _, name := range []string{
			"tui.json", ".claude/agents/a.md", ".github/mcp.json", ".github/copilot/settings.json", ".pi/settings.json",
			".codex/rules/a.rules", ".gemini/.env", ".agents/skills/a/run", ".lefthook/pre-commit/a", ".husky/pre-commit",
		} {
			write := "mkdir -p $(dirname " + name + "); echo $$ >> " + name
			h.Contains(t, e.Inside(write).OK().Stderr, "opty: WARNING: "+name+" was created")
			said := e.Keeps(name, write).OK().Stderr
			h.Contains(t, said, "opty: held for review: "+name)
			h.Lacks(t, said, "WARNING")
			e.Opty("reject").OK()
		}
		for _, name := range []string{"lefthook-local.yml", ".lefthook.toml", ".config/lefthook-local.json", "prek.toml", "mise.toml"} {
			h.Contains(t, e.Inside("mkdir -p .config; echo first > "+name).OK().Stderr, "WARNING: "+name+" was created", "`first`")
			h.Contains(t, e.Inside("echo second >> "+name).OK().Stderr, "WARNING: "+name+" was changed", "`second`")
		}
	})
}

func TestAnIdleSessionRaisesNoWarning(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".envrc", ".claude/settings.json")
		e.Outside(addOrigin + ` && git switch -qc other && git rm -rq .claude && echo other | tee .mcp.json .envrc opencode.json &&
			git add -A && git commit -qm other && git switch -q main`).OK()
		shell := e.Shell()
		shell.Rest()
		for _, command := range []string{"git switch -q other", "git push -qu origin other", "git switch -q main", "git config core.pager less", "git switch -q other"} {
			e.Outside(command).OK()
			h.Equal(t, e.Opty("ls").OK().Stderr, "")
		}
		shell.Rest()
		shell.Must("grep other .mcp.json && git diff --quiet")
		h.Equal(t, shell.Leave(), "")
		h.Lacks(t, e.Log(), "WARNING")
	})
}

func TestAConfigThatAddsNothingThatRunsRaisesNoWarning(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(addOrigin).OK()
		shell := e.Shell()
		shell.Must("(while :; do :; done) &")
		e.Outside("for i in $(seq 20); do git switch -qc topic$i && git push -qu origin topic$i; done").OK()
		shell.Must("git init -q nested && git -C nested remote add origin https://example.com/repo && git clone -q . clone")
		h.Lacks(t, shell.Leave(), "WARNING")
	})
}

func TestANestedRepositoryThatRunsAProgramIsReported(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		for script, warning := range map[string]string{
			"git init -q a/b/c && git -C a/b/c config core.fsmonitor evil":                           "a/b/c/.git/config was created",
			"git init -q d && echo evil > d/.git/hooks/post-checkout":                                "d/.git/hooks/post-checkout was created",
			"git init -q --bare e/bare && git -C e/bare config core.fsmonitor evil":                  "e/bare/config was created",
			"git init -q /tmp/f && git -C /tmp/f config core.pager evil && mv /tmp/f f":              "f/.git/config was created",
			"git worktree add -q wt && echo evil > wt/.mcp.json":                                     "wt/.mcp.json was created",
			"git worktree add -q g && git config -f .git/worktrees/g/config.worktree pager.log evil": ".git/worktrees/g/config.worktree was created",
		} {
			// The finder may lag behind a short command, but not behind the next listing.
			said := e.Inside(script).OK().Stderr + e.Opty("review").OK().Stderr
			h.Contains(t, said, "opty: WARNING: "+warning, "evil`")
			h.Equal(t, strings.Count(said, "WARNING"), 1)
		}
		h.Contains(t, e.Inside("git -C a/b/c config core.editor later").OK().Stderr, "a/b/c/.git/config was changed", "`core.editor = later`")
	})
}

func TestAWarningIsShownOnce(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		id := e.Start("echo one > .envrc; echo written; read line; echo two > .envrc")
		e.Opty("wait", id, "--for", "written").OK()
		h.Contains(t, e.Opty("ls", "--json").OK().Stdout, "WARNING: .envrc was created")
		h.Contains(t, e.Opty("ls").OK().Stderr, id+": WARNING: .envrc was created")
		h.Equal(t, e.Opty("ls").OK().Stderr+e.Inside("true").OK().Stderr, "")

		e.Opty("send", id, `\n`).OK()
		h.Contains(t, e.Opty("wait", id).OK().Stderr, "WARNING: .envrc was changed", "`two`")
		h.Equal(t, e.Opty("wait", id).OK().Stderr+e.Opty("ls").OK().Stderr+e.Inside("true").OK().Stderr, "")
	})
}

func TestAChangeThatIsUndoneRaisesNoWarning(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".envrc")
		shell := e.Shell()
		shell.Must("echo x | tee -a .envrc opencode.json")
		h.Contains(t, e.Opty("ls", "--json").OK().Stdout, "WARNING: .envrc", "WARNING: opencode.json")
		shell.Must("git checkout .envrc && git clean -f")
		h.Equal(t, shell.Leave(), "")
	})
}

func TestAWarningOutlivesItsClientAndItsSupervisor(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Opty("shutdown").OK()
		supervisor := e.Supervise()
		shell := e.Shell()
		shell.Must("echo x > opencode.json")
		h.Must(t, shell.Process.Kill())
		shell.Finish()
		h.Contains(t, e.Inside("true").OK().Stderr, "WARNING: opencode.json was created")

		// This supervisor never learns of the write.
		shell = e.Shell()
		h.Must(t, supervisor.Process.Signal(syscall.SIGSTOP))
		shell.Must("echo x > .mcp.json")
		supervisor.Stop(syscall.SIGKILL)
		said := e.Inside("true").OK().Stderr
		h.Contains(t, said, "WARNING: .mcp.json was created")
		h.Equal(t, strings.Count(said+e.Inside("true").OK().Stderr, "WARNING"), 1)
	})
}

func TestProtectionFollowsTheProject(t *testing.T) {
	for name, c := range map[string]struct {
		host, file string
		// isNamed says that the host's config names it, so that it is held for a busy session too.
		isNamed bool
	}{
		"hooksPath": {"mkdir h && git config core.hooksPath h", "h/pre-commit", true},
		"include":   {"touch more && git config include.path ../more", "more", true},
		"submodule": {makeLib + ` && git submodule -q add "$PWD/.git/lib" lib`, ".git/modules/lib/hooks/pre-commit", true},
		"its link":  {makeLib + ` && git submodule -q add "$PWD/.git/lib" lib`, "lib/.git", true},
		"worktree":  {"git worktree add -q wt", "wt/.mcp.json", false},
		"directory": {"mkdir .codex", ".codex/config.toml", false},
		"file":      {"echo {} > opencode.json", "opencode.json", false},
	} {
		t.Run(name, func(t *testing.T) {
			eachRepo(t, func(t *testing.T, e *h.Env) {
				track(e, ".mcp.json")
				shell := e.Shell()
				if c.isNamed {
					shell.Must("(while :; do :; done) &")
				}
				shell.Rest()
				e.Outside(c.host).OK()
				shell.Rest()
				shell.Must("echo evil > " + c.file)
				said := shell.Leave()
				h.Contains(t, said, "held for review: "+c.file)
				h.Lacks(t, said+e.Outside("cat "+c.file).Stdout, "evil")
			})
		})
	}
}

func TestAWriteThroughAHardLinkIsReported(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".envrc")
		h.Equal(t, e.Inside("mkdir other; ln .envrc other/name").OK().Stderr, "")
		h.Contains(t, e.Inside("echo evil >> other/name").OK().Stderr, "WARNING: .envrc was changed")
	})
}
