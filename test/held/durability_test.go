package held

import (
	"slices"
	"syscall"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestHeldChangesSurviveACrashAndAClean(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", "opencode.json", ".claude/settings.json")
		e.Opty("shutdown").OK()
		supervisor := e.Supervise()
		e.Shell().Must("echo held | tee .mcp.json .claude/settings.json && rm opencode.json && git config a.b held")
		supervisor.Stop(syscall.SIGKILL)

		const look, all = "cat .mcp.json .claude/*; git config a.b; test ! -e opencode.json", ".claude/settings.json .git/config .mcp.json opencode.json"
		first := e.Inside(look)
		h.Equal(t, out(first), "held\nheld\nheld")
		h.Contains(t, first.Stderr, "held for review")
		h.Lacks(t, first.Stderr, "WARNING")
		for _, flags := range [][]string{{"clean"}, {"clean", "--all"}} {
			h.Contains(t, e.Opty(flags...).OK().Stderr, "kept the held changes", "opty review")
			h.Equal(t, changes(e), all)
		}
		h.Equal(t, out(e.Inside(look)), "held\nheld\nheld")

		// They can be dropped after the project is gone, and then nothing stays.
		e = e.At("~/")
		e.Outside("rm -rf code/app").OK()
		h.Equal(t, changes(e, "--project", "code/app"), ".claude/settings.json .git/config .mcp.json")
		e.Opty("reject", "--project", "code/app").OK()
		e.Opty("clean", "--all").OK()
		h.Equal(t, out(e.Outside("ls .local/state/opencode-pty/held")), "version")
	})
}

func TestTwoSupervisorsShareWhatIsHeld(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		other := *e
		other.Socket += "2"
		other.Vars = append(slices.Clip(e.Vars), "OPTY_SOCKET="+other.Socket)
		other.Supervise()
		shell := e.Shell()
		other.Inside("rm .mcp.json; git config a.b c").OK()
		shell.Rest()
		shell.Must("test ! -e .mcp.json && git config a.b && git checkout .mcp.json")
		h.Equal(t, out(other.Inside("cat .mcp.json")), ".mcp.json")
	})
}

func TestAStoreThatCannotBeReadIsRefused(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		state := e.At("~/.local/state/opencode-pty/held")
		for _, step := range []struct{ damage, message, repair string }{
			{"echo 2 > version", "a newer opty", "echo 1 > version"},
			{"for file in */stores/shared/manifest; do echo junk > $file; done", "remove that directory", "rm -r */stores/shared"},
		} {
			e.Opty("shutdown").OK()
			state.Outside(step.damage).OK()
			h.Contains(t, e.Inside("touch ran").Exits(125).Stderr, step.message)
			state.Outside(step.repair).OK()
			e.Keeps(".git/config", "test ! -e ran && git config a.b c").OK()
		}
	})
}

func TestNothingThatASessionDoesToItsCopiesStopsTheNext(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/sub/file")
		const config = `"$(readlink .git/config)"`
		for _, script := range []string{
			"chmod 0 .mcp.json .claude/sub/file .claude/sub .claude",
			"rm .claude/sub/file; mkfifo .claude/sub/file",
			"truncate -s 1T .claude/sub/file .mcp.json",
			"cd .claude; seq 20001 | xargs touch",
			"cd .claude; for i in $(seq 60); do mkdir -p $(seq -s / 30) && cd $(seq -s / 30); done",
			"echo '[broken' >> .git/config",
			"rm " + config,
			"rm " + config + "; mkfifo " + config,
			"rm " + config + "; ln -s ~/.gitconfig " + config,
			"touch -d 2020-02-02 " + config + ".lock",
			"chmod 0 " + config + " /.opty-held/*",
		} {
			e.Inside(script)
			e.Inside("true").OK()
			e.Opty("review").OK()
			e.Opty("reject").OK()
			h.Equal(t, changes(e), "")
			if got := e.Inside("git status --short; git config a.b c; git config --unset a.b; ls .claude"); got.Stdout+got.Stderr != "sub\n" {
				t.Fatalf("after %q: %s%s", script, got.Stdout, got.Stderr)
			}
		}
	})
}

func TestADirectoryTooLargeToCopyIsReadOnly(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("mkdir .claude; truncate -s 65M .claude/large").OK()
		h.Contains(t, e.Inside("touch .claude/new").Fails().Stderr, ".claude is read-only inside", "64 MiB")
		e.Outside("rm .claude/large").OK()
		e.Keeps(".claude/new", "echo x > .claude/new").OK()
	})
}

func TestAConfigLockThatASessionWroteIsOnlyAMutex(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(addOrigin).OK()
		e.Keeps(".git/config", "echo '[core] pager = evil' > .git/config.lock; git push -qu origin main:topic; git switch -q topic").OK()
		e.Opty("review").OK()
		h.Contains(t, e.Opty("accept").Exits(1).Stderr, "remove "+e.Path(".git/config.lock"))
		e.Inside("rm .git/config.lock").OK()
		h.Contains(t, e.Read(".git/config"), `[branch "topic"]`)
		h.Lacks(t, e.Read(".git/config"), "evil")
	})
}
