package project

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestTheProjectIsTheWorkTree(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("sub/dir/x", "")
		h.Equal(t, e.At("sub/dir").Inside("pwd; cat ../../file").OK().Stdout, e.Project+"/sub/dir\none\n")
		e.At("sub/dir").Inside("cat ../../file", "--project", "..").Fails()
		h.Equal(t, e.At("~/").Inside("pwd", "--project", "code/app").OK().Stdout, e.Project+"\n")

		// A repository of dotfiles does not widen a project to the home.
		e.Write("~/notes/x", "")
		e.Outside("git init -q ~").OK()
		e.At("~/notes").Inside("ls x && test ! -e ~/code && test ! -e ~/.git").OK()
		for _, dir := range []string{"~/", "/", e.Dir, "/tmp"} {
			h.Contains(t, e.At(dir).Inside("true").Exits(125).Stderr, "cannot be the project", "--project")
			e.Inside("true", "--project", e.Path(dir)).Exits(125)
			e.Inside("true", "--rw", e.Path(dir)).Exits(125)
		}
		h.Contains(t, e.Inside("true", "--project=.", "--workdir", e.Path("~/notes")).Exits(125).Stderr, `add ro = ["`+e.Path("~/notes")+`"]`)
		e.Inside("ls x && ! touch y", "--project=.", "--workdir", e.Path("~/notes"), "--ro", "~/notes").OK()
	})
}

func TestCommittingWorksInEveryLayout(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.config/git/ignore", "*.log\n")
		e.Write("~/.gitconfig", e.Read("~/.gitconfig")+"[includeIf \"gitdir:~/code/\"]\npath = work.inc\n[http]\nextraHeader = canary\n")
		e.Write("~/work.inc", "[user]\nemail = work@example.com\n")
		e.Outside(addSubmodule + ` && git worktree add -q ../linked && git -C ../linked submodule -q update --init &&
			git worktree add -q inner/tree && git -C deps/lib worktree add -q ../../../lib-linked &&
			git clone -q --bare . ../bare.git && git -C ../bare.git worktree add -q ../from-bare`).OK()
		e.Write("~/.gitconfig", e.Read("~/.gitconfig")+"[commit]\ngpgSign = true\n[gpg]\nprogram = false\n")
		e.Outside("git config commit.gpgSign true; git commit --allow-empty -m signed").Fails()

		for _, dir := range []string{".", "deps/lib", "../linked", "../linked/deps/lib", "inner/tree", "../lib-linked", "../from-bare"} {
			e := e.At(dir)
			const status = "git status --porcelain --branch"
			e.Outside("echo x > new; echo x > ignored.log").OK()
			inside := e.Inside(status).OK()
			h.Equal(t, inside.Stdout, e.Outside(status).OK().Stdout)
			h.Lacks(t, inside.Stderr, "ignoring", "WARNING")
			e.Inside("git add new && git commit -qm inside && git stash -q -u && git gc -q").OK()
			h.Equal(t, e.Outside("git log -1 --format='%s %an %ae %G?'").OK().Stdout, "inside Test User work@example.com N\n")
			h.Lacks(t, e.Inside("git config --list").OK().Stdout, "canary")
			e.Inside(`echo evil > "$(git rev-parse --git-path hooks)/pre-commit" && git config core.pager evil`).OK()
			e.Outside(`test ! -e "$(git rev-parse --git-path hooks)/pre-commit" && ! git config core.pager`).OK()
			e.Opty("reject").OK()
		}
		// Worktrees that a session cannot see are not lost to it.
		h.Equal(t, e.Inside("git worktree prune -v").OK().Stderr, "")
		e.Inside("git worktree add -q /tmp/scratch").OK()
		e.Inside("git worktree remove /tmp/scratch").OK()
		e.At("../linked").Outside("git status").OK()
	})
}

func TestAForgedGitLinkIsIgnored(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(addSubmodule + " && git worktree add -q ../linked && echo secret > .git/canary").OK()
		evil := e.At("../evil")
		evil.Write("file", "")
		for _, forge := range []string{
			"echo gitdir: ../app/.git > .git",
			"echo gitdir: ../app/.git/worktrees/linked > .git",
			"echo gitdir: ../app/.git/modules/deps/lib > .git",
			"ln -s ../app/.git .git",
		} {
			evil.Outside("rm -rf .git; " + forge).OK()
			result := evil.Inside("ls ../app/.git ../app/.git/modules/deps/lib").Fails()
			h.Equal(t, result.Stdout, "")
			h.Contains(t, result.Stderr, "opty: ignoring")
		}
		// Both ends of this link are a session's to write.
		evil.Outside(`rm -rf .git; mkdir -p x/worktrees/w x/objects x/refs; touch x/HEAD; echo gitdir: x/worktrees/w > .git
			echo $PWD/.git > x/worktrees/w/gitdir; echo $PWD/../app/.git > x/worktrees/w/commondir
			mkdir sub; echo gitdir: ../../app/.git/worktrees/linked > sub/.git`).OK()
		evil.Outside("cat ../app/.git/canary").OK()
		evil.Inside("cat ../app/.git/canary").Fails()
	})
}

func TestAllOfGitCanBeReadOnly(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("git worktree add -q ../linked").OK()
		e.Config(`git = "read-only"`)
		for _, e := range []*h.Env{e, e.At("../linked")} {
			h.Equal(t, e.Inside("echo two > file; git status --short").OK().Stdout, " M file\n")
			e.Inside("git commit -qam two").Fails()
			e.Inside(`touch "$(git rev-parse --git-common-dir)/commondir"`).Fails()
		}
	})
}
