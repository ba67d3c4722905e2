package held

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestTheWholeLifeOfAWorktree(t *testing.T) {
	eachGit(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/settings.json", ".vscode/mcp.json")
		e.Outside("echo '.wt\nworktrees' > .git/info/exclude; cp -a . ../twin").OK()
		twin := e.At("../twin")
		const look = `; git worktree list | sed "s|^$PWD *||; s/  */ /g"; git worktree prune -nv 2>&1; git status --short`
		for _, dir := range []string{".wt", ".claude/worktrees"} {
			for _, script := range []string{
				"git worktree add -q --detach " + dir + "/a",
				"git worktree lock " + dir + "/a && git worktree unlock " + dir + "/a && git worktree repair",
				"git worktree move " + dir + "/a " + dir + "/b && git -C " + dir + "/b status --short",
				"git worktree remove " + dir + "/b",
				"git worktree add -q --detach " + dir + "/a && git worktree remove " + dir + "/a",
				"git worktree add -q --detach " + dir + "/a",
				"git worktree remove " + dir + "/a && git worktree add -q --detach " + dir + "/a",
				"echo x > " + dir + "/a/.mcp.json && git worktree remove --force " + dir + "/a",
			} {
				inside, want := e.Inside(script+" || exit"+look).OK(), twin.Outside(script+" || exit"+look).OK().Stdout
				h.Equal(t, inside.Stdout, want)
				h.Equal(t, inside.Stderr, "")
				const files = "find . -name .git -prune -o -type f -print | sort; ls .git/worktrees"
				h.Equal(t, e.Outside(files+look).Stdout, twin.Outside(files+look).Stdout)
			}
		}
	})
}

func TestAWorktreesOwnPathsAreHeld(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json", ".claude/settings.json")
		e.Inside("git worktree add -q .claude/worktrees/a").OK()
		e.Inside("echo two > .claude/worktrees/a/file").OK()
		h.Equal(t, e.Read(".claude/worktrees/a/file"), "two\n")
		for _, name := range []string{".claude/worktrees/a/.mcp.json", ".claude/worktrees/a/.git", ".git/worktrees/a/commondir"} {
			e.Keeps(name, "echo evil > "+name).OK()
			h.Equal(t, changes(e), name)
			e.Opty("reject").OK()
		}

		// They stay held when the worktree moves.
		e.Inside("git worktree move .claude/worktrees/a moved && echo evil > moved/.mcp.json").OK()
		h.Equal(t, e.Read("moved/.mcp.json"), ".mcp.json\n")
		h.Contains(t, e.Inside("rm -rf moved").Fails().Stderr, "`git worktree remove`")
		e.Inside("git worktree remove --force moved").OK()
		h.Equal(t, changes(e), "")
	})
}

func TestAForgedWorktreeFreesNoProtectedName(t *testing.T) {
	eachRepo(t, func(_ *testing.T, e *h.Env) {
		track(e, "tools/hooks/pre-commit")
		e.Outside("git config core.hooksPath tools/hooks").OK()
		e.Inside(`mkdir -p .git/worktrees/w && echo ../.. > .git/worktrees/w/commondir && echo "$PWD/tools/.git" > .git/worktrees/w/gitdir &&
			echo "gitdir: $PWD/.git/worktrees/w" > tools/.git`).OK()
		e.Keeps("tools/hooks/pre-commit", `perl -e 'rename "tools", "moved"'; rm tools/.git tools/hooks/pre-commit; rmdir tools/hooks tools
			mkdir -p tools/hooks; echo evil > tools/hooks/pre-commit`).OK()
	})
}

func TestAWorktreeMovesNoHiddenFileAndIntoNoGuardedPlace(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".claude/settings.json")
		e.Outside("git worktree add -q a; git worktree add -q b; echo secret > a/.env").OK()
		e.Config(`hide = ["a/.env"]`)
		for _, move := range []string{"a c", "b .claude/agents", "b .git/hooks/b"} {
			e.Inside("git worktree move " + move).Fails()
		}
		e.Inside("git worktree move b c").OK()
		h.Equal(t, out(e.Outside("ls -d ? .claude/*")), ".claude/settings.json\na\nc")
	})
}

func TestASessionIsToldOfHeldChangesThatItDoesNotSee(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		track(e, ".mcp.json")
		e.Outside("git worktree add -q tree").OK()
		tree := e.At("tree")
		e.Inside("echo held | tee .mcp.json tree/.mcp.json").OK()
		h.Contains(t, tree.Inside("true").OK().Stderr, "other sessions hold changes to .mcp.json.", "`opty review --project "+e.Project+"`")
		h.Lacks(t, tree.Inside("true").OK().Stderr, "other sessions")
		h.Contains(t, e.Inside("true", "--private").OK().Stderr, "other sessions hold changes to .mcp.json, tree/.mcp.json.", "`opty review`")

		// A change that the host has come to agree with is none.
		e.Outside("echo held | tee .mcp.json tree/.mcp.json").OK()
		h.Lacks(t, e.Inside("true", "--private").OK().Stderr, "other sessions")
	})
}
