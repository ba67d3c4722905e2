package workspace

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestAWriteBesideTheProjectIsRefusedWithAHint(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		for _, write := range []string{"git worktree add ../wt", "echo x >../x", "mkdir -p ~/code/new/dir", "cd .. && touch y"} {
			stderr := e.Inside(write).Fails().Stderr
			h.Contains(t, stderr, "Read-only file system", "opty: ", "git worktree add .worktrees/NAME", "--rw ")
			h.Lacks(t, stderr, "protected")
		}
		h.Equal(t, e.Outside("ls ..").Stdout, "app\n")
		h.Lacks(t, e.Inside("touch /usr/x").Fails().Stderr, "--rw")

		// Both of the hint's remedies work.
		e.Inside("git worktree add .worktrees/one && echo x >../x", "--rw", "~/code").OK()
		h.Equal(t, e.Read("../x"), "x\n")
	})
}

func TestTheWayToEveryTreeIsReadOnly(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/data/sets/one/file", "")
		e.Write("~/.tool/settings", "")
		flags := []string{"--rw", "~/data/sets/one", "--ro", "~/.tool/settings"}
		h.Contains(t, e.Inside("touch ~/data/sets/two", flags...).Fails().Stderr, "--rw ~/data/sets")
		e.Inside("touch ~/data/sets/one/new ~/.tool/cache", flags...).OK()

		for project, ownFile := range map[string]string{"~/go/src/example.com/app": "~/go/pkg", "~/.config/tool/app": "~/.config/other", e.Dir + "/elsewhere/app": "~/.file"} {
			e.Write(project+"/file", "")
			e.Inside("! touch ../x && touch new "+ownFile, "--project", project).OK()
		}
	})
}

func TestAVisibleEntryInThePrivateHomeIsSaidOnce(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/data/file", "")
		h.Equal(t, e.Inside("touch ~/.hidden", "--ro", "~/data").OK().Stderr, "")
		h.Contains(t, e.Inside("mkdir ~/out; touch ~/'a\033b'").OK().Stderr, "~/out are not on the host", "/homes/app-", `a\x1bb`)
		h.Equal(t, e.Inside("touch ~/out/more").OK().Stderr, "")
		e.Opty("shutdown").OK()
		h.Lacks(t, e.Inside("true").OK().Stderr, "~/out")
		h.Contains(t, e.Inside("touch ~/out", "--private").OK().Stderr, "ends with the session")
	})
}
