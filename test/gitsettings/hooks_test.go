package gitsettings

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const (
	hook    = "#!/bin/sh\necho hooked >> \"$1\"\n"
	message = "git commit -q --allow-empty -m two && git log -1 --format=%B"
)

// staysOnTheHost checks that a session which tries to rewrite a hook does not change the host's.
func staysOnTheHost(e *h.Env, path string) {
	e.T.Helper()
	h.Contains(e.T, e.Inside("echo tried; echo changed > "+e.Path(path)).Stdout, "tried")
	h.Equal(e.T, e.Read(path), hook)
}

func TestTheUsersHooksRun(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.githooks/commit-msg", hook)
		global(e, "[core]\nhooksPath = ~/.githooks\n")
		h.Equal(t, same(e, message), "two\nhooked")
		staysOnTheHost(e, "~/.githooks/commit-msg")

		e.Write("~/scripts/stamp", hook)
		e.Outside("ln -sf ../scripts/stamp ~/.githooks/commit-msg").OK()
		h.Equal(t, same(e, message), "two\nhooked")

		e.Write("~/template/hooks/commit-msg", hook)
		global(e, "[init]\ntemplateDir = ~/template\n")
		h.Equal(t, same(e, "git init -q new && (cd new && "+message+") && rm -rf new"), "two\nhooked")
	})
}

func TestTheUserIsToldOfHooksThatWouldBeSkipped(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		told := func(path string) {
			t.Helper()
			result := e.Inside("cat ~/bin/other; true").OK()
			h.Equal(t, result.Stdout, "")
			h.Contains(t, result.Stderr, `add --ro "`+e.Path(path)+`"`)
			h.Equal(t, same(e, message, "--ro", e.Path(path)), "two\nhooked")
		}
		e.Write("~/bin/commit-msg", hook)
		e.Write("~/bin/other", "canary")
		global(e, "[core]\nhooksPath = ~/bin\n")
		told("~/bin")

		global(e, "")
		e.Outside("ln -s ~/bin/commit-msg .git/hooks/").OK()
		told("~/bin/commit-msg")

		e.Write("~/hooks/commit-msg", hook)
		e.Outside("git config core.hooksPath ~/hooks").OK()
		told("~/hooks")
	})
}

func TestHooksAreProtectedHoweverTheyAreNamed(t *testing.T) {
	eachRepoWithNewGit(t, func(t *testing.T, e *h.Env) {
		e.Write("~/hooks.inc", "[core]\nhooksPath = by-worktree\n")
		for dir, setting := range map[string]struct {
			file      string
			variables []string
		}{
			".githooks":   {file: "[core]\nhooksPath = :(optional).githooks\n"},
			"by-worktree": {file: "[includeIf \"worktree:~/code/app\"]\npath = hooks.inc\n"},
			"by-global":   {variables: []string{"GIT_CONFIG_GLOBAL=" + e.Write("~/global", identity+"[core]\nhooksPath = by-global\n")}},
			"by-system":   {variables: []string{"GIT_CONFIG_SYSTEM=" + e.Write("~/system", "[core]\nhooksPath = by-system\n")}},
			"by-count":    {variables: []string{"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=core.hooksPath", "GIT_CONFIG_VALUE_0=by-count"}},
		} {
			global(e, setting.file)
			e := with(e, setting.variables...)
			e.Write(dir+"/commit-msg", hook)
			h.Contains(t, e.Outside(message).OK().Stdout, "hooked")
			h.Contains(t, e.Inside(message).OK().Stdout, "hooked")
			staysOnTheHost(e, dir+"/commit-msg")
		}
	})
}
