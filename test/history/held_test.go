package history

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const nothingHeld = "opty: no changes are held\n"

func TestUndoingASwitchUndoesItsHeldChanges(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(`mkdir .claude; echo main | tee .mcp.json opencode.json .claude/a .claude/b; git add -A; git commit -qm main
			git switch -qc other; echo other | tee .mcp.json .claude/a .claude/c; git rm -q opencode.json .claude/b; git add -A; git commit -qm other; git switch -q main`).OK()
		before, look := withStaged(e), "git status -sb; tail .mcp.json .claude/*; cat opencode.json 2>/dev/null; git remote"
		onMain := e.Inside(look).Stdout
		shell := e.Shell()
		e.Inside("git switch -q other && git remote add new https://example.com/new").OK()
		onOther, held := e.Inside(look).Stdout, e.Opty("review").OK().Stdout
		h.Contains(t, e.Opty("diff").OK().Stdout, "# .mcp.json: the version that is held for review\n", "-main\n+other\n", `+"remote.new.url"`)

		e.Opty("undo").OK()
		shell.Must("grep main .mcp.json && grep main opencode.json && ! test -e .claude/c")
		h.Equal(t, e.Opty("review").OK().Stderr, nothingHeld)
		h.Equal(t, e.Inside(look).Stdout, onMain)
		isBackWithStaged(e, before)

		e.Opty("undo", "2").OK()
		shell.Must("grep other .mcp.json && ! test -e opencode.json")
		h.Equal(t, e.Inside(look).Stdout, onOther)
		h.Equal(t, e.Opty("review").OK().Stdout, held)
		h.Lacks(t, shell.Leave(), "WARNING")
	})
}

func TestAcceptAndRejectAreEntries(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".mcp.json", "mine\n")
		e.Inside("echo theirs > .mcp.json; git config alias.st status; echo hook > .git/hooks/pre-commit").OK()
		before, held := snapshot(e), e.Opty("review").OK().Stdout
		shell := e.Shell()
		for _, decision := range []string{"reject", "accept"} {
			e.Opty("review").OK()
			e.Opty(decision).OK()
			decided := entries(e)[0]
			h.Equal(t, decided.Commands[0], "opty "+decision)
			e.Opty("undo", decided.id()).OK()
			before.isBack(e)
			h.Equal(t, e.Opty("review").OK().Stdout, held)
		}

		// The guards have stayed, and what was accepted may reach the host again.
		shell.Must("echo more >> .mcp.json && echo theirs > .mcp.json")
		h.Lacks(t, shell.Leave(), "WARNING")
		e.Opty("undo", entries(e)[0].id()).OK()
		h.Equal(t, e.Read(".mcp.json"), "theirs\n")
		h.Contains(t, e.Opty("undo", "1").Exits(1).Stderr, ".mcp.json, by entry")
	})
}

func TestAnAcceptedChangeIsUndoneOnlyByForce(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".mcp.json", "mine\n")
		e.Inside("echo theirs > .mcp.json").OK()
		e.Outside("opty review && opty accept").OK()
		h.Contains(t, e.Opty("undo").Exits(1).Stderr, ".mcp.json, by entry 2 (opty accept)")
		e.Opty("undo", "--force").OK()
		h.Equal(t, e.Read(".mcp.json"), "mine\n")
		h.Equal(t, e.Opty("review").OK().Stderr, nothingHeld)
	})
}

func TestWhatASessionPlantedComesBackHeld(t *testing.T) {
	const plant = `mkdir -p .claude sub && echo planted | tee .mcp.json .claude/settings.json sub/.mcp.json .envrc plain &&
		git init -q nested && git -C nested config core.fsmonitor planted && git -C nested remote add new https://planted.test && echo planted > nested/.git/hooks/post-checkout`
	for name, flags := range map[string][]string{"with a history": nil, "without": {"--no-history"}} {
		t.Run(name, func(t *testing.T) {
			eachRepo(t, func(t *testing.T, e *h.Env) {
				e.Inside("true").OK()
				h.Contains(t, e.Inside(plant, flags...).OK().Stderr, "WARNING")
				e.Opty("history").OK()
				e.Outside("rm -rf .mcp.json .claude .envrc plain nested sub").OK()
				said := e.Opty("undo", entries(e)[0].id()).OK().Stderr
				h.Contains(t, said, "held for review, since a session may have written it: .claude/settings.json, .mcp.json, nested/.git/config, nested/.git/hooks/post-checkout, sub/.mcp.json.", "brought back .envrc")
				h.Equal(t, e.Outside("grep -rl planted . | sort; git -C nested status -s").OK().Stdout, "./.envrc\n./plain\n")

				h.Contains(t, e.Opty("review").OK().Stdout, "+core.fsmonitor = planted")
				e.Opty("accept").OK()
				h.Equal(t, e.Outside("grep -rl planted . | wc -l").OK().Stdout, "7\n")
			})
		})
	}
}

func TestWhatAnUnrecordedSessionPlantedComesBackHeld(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Inside("true").OK()
		e.Opty("shutdown").OK()
		shell := e.Shell("--no-history")
		e.Opty("history").OK()
		shell.Must("echo planted > .mcp.json")
		e.Opty("history").OK()
		shell.Leave()
		e.Opty("history").OK()
		e.Write("~/other/file", "")
		e.At("~/other").Inside("echo planted > "+e.Path("opencode.json"), "--rw", e.Project).OK()
		e.Opty("history").OK()
		e.Outside("rm .mcp.json opencode.json").OK()
		h.Contains(t, e.Opty("undo", entries(e)[0].id()).OK().Stderr, "may have written it: .mcp.json, opencode.json.")
		h.Equal(t, e.Outside("ls -A").OK().Stdout, "")
	})
}

func TestWhatTheUserWroteReturnsToTheHost(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Inside("true").OK()
		e.Outside("echo mine | tee .mcp.json .git/hooks/pre-commit; git config alias.st status").OK()
		e.Inside("git init -q nested && git worktree add -q tree").OK() // which runs nothing
		before := snapshot(e)
		e.Outside("find . -mindepth 1 -delete").OK()
		h.Lacks(t, e.Opty("undo", entries(e)[0].id()).OK().Stderr, "held")
		before.isBack(e)
	})
}
