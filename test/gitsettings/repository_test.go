package gitsettings

import (
	"strconv"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMaintenanceLeavesNothingBehind(t *testing.T) {
	eachRepoWithNewGit(t, func(t *testing.T, e *h.Env) {
		// Each commit has maintenance to do.
		global(e, "[maintenance \"commit-graph\"]\nenabled = true\nauto = -1\n")
		const commit = "git commit -q --allow-empty -m more"
		for _, setUp := range []string{"true", "git config maintenance.autoDetach true"} {
			e.Outside(setUp + " && rm -rf .git/objects/info/commit-graphs").OK()
			for range 20 {
				h.Equal(t, e.Inside(commit).OK().Stderr, "")
			}
			h.Equal(t, e.Outside("ls .git/objects/info; find .git -name '*.lock' -o -name gc.pid").OK().Stdout, "commit-graphs\n")
			h.Contains(t, e.Inside("GIT_TRACE=1 "+commit).OK().Stderr, "--no-detach")
		}
		// Git drops the environment's settings for the other end of a local push.
		h.Contains(t, e.Inside("git init -q --bare /tmp/bare && GIT_TRACE=1 git push -q /tmp/bare main").OK().Stderr, "--no-detach")
	})
}

func TestAutomaticGCFinishesWithinTheCommand(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		global(e, "[gc]\nautoPackLimit = 1\nautoDetach = true\n")
		e.Outside("git repack -q && git -c gc.auto=0 commit -q --allow-empty -m two && git repack -q").OK()
		h.Equal(t, e.Inside("git gc -q --auto").OK().Stderr, "")
		h.Equal(t, e.Outside("find .git -name '*.pack' -o -name '*.lock' -o -name gc.pid | wc -l").OK().Stdout, "1\n")
	})
}

func TestBorrowedObjectsNeedTheUsersWord(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("git clone -q --reference . file://$PWD ../borrower").OK()
		borrower, store := e.At("../borrower"), e.Path(".git/objects")
		h.Contains(t, borrower.Inside("git log").Fails().Stderr, "bad object", `add --ro "`+store+`"`)
		inside := borrower.Inside("git log", "--ro", store).OK()
		h.Equal(t, inside.Stdout, borrower.Outside("git log").OK().Stdout)
		h.Equal(t, inside.Stderr, "")

		// What a session writes there shows nothing to the next one.
		e.Outside("git init -q ../other").OK()
		other, id := e.At("../other"), strings.TrimSpace(e.Outside("git rev-parse HEAD:file").OK().Stdout)
		other.Inside("echo ../../../app/.git/objects > .git/objects/info/alternates").OK()
		h.Equal(t, other.Outside("git show "+id).OK().Stdout, "one\n")
		h.Equal(t, other.Inside("ls "+store+" || git show "+id).Fails().Stdout, "")
	})
}

func TestReadOnlyGitCoversLinkedWorktrees(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("git branch keep && git worktree add -q ../linked && git worktree add -q inner").OK()
		section := "[project." + strconv.Quote(e.Project) + "]\ngit = \"read-only\"\n"
		e.Config(section)
		for _, dir := range []string{".", "../linked", "inner"} {
			tree := e.At(dir)
			h.Equal(t, tree.Inside("git log && echo two > file").OK().Stdout, tree.Outside("git log").OK().Stdout)
			tree.Inside("git branch -D keep").Fails()
			tree.Inside("git commit -qam two").Fails()
		}
		e.Outside("git rev-parse --verify keep").OK()

		e.Config(section + "[project." + strconv.Quote(e.Path("../linked")) + "]\ngit = \"commit\"\n")
		e.At("../linked").Inside("git branch -D keep").OK()
	})
}
