// Package gitsettings compares git inside with git outside, under the user's own settings.
package gitsettings

import (
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const identity = "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n"

// eachRepo runs a test in a repository with one commit. The dates are fixed, so the
// same work gives the same commit on both sides.
func eachRepo(t *testing.T, test func(t *testing.T, e *h.Env)) {
	h.Need(t, "git", "git")
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Vars = append(e.Vars, "GIT_AUTHOR_DATE=2020-02-02T02:02:02Z", "GIT_COMMITTER_DATE=2020-02-02T02:02:02Z")
		global(e, "")
		e.Outside("git init -q && echo one > file && git add . && git commit -qm one && git tag start").OK()
		e.Inside("true").OK() // the first session may be told what the host cannot enforce
		test(t, e)
	})
}

// eachRepoWithNewGit is eachRepo with a current git first on PATH.
func eachRepoWithNewGit(t *testing.T, test func(t *testing.T, e *h.Env)) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.UseNewGit()
		test(t, e)
	})
}

// global replaces the user's settings, apart from the identity.
func global(e *h.Env, settings string) { e.Write("~/.gitconfig", identity+settings) }

// with returns the world with more variables.
func with(e *h.Env, variables ...string) *h.Env {
	changed := *e
	changed.Vars = append(e.Vars[:len(e.Vars):len(e.Vars)], variables...)
	return &changed
}

func reset(e *h.Env) {
	e.T.Helper()
	e.Outside("git checkout -qfB main start && git clean -qfdx").OK()
}

// same runs a script on each side, from the first commit. It must succeed with the same
// output, and opty must have nothing to say.
func same(e *h.Env, script string, flags ...string) string {
	e.T.Helper()
	outside := e.Outside(script).OK()
	reset(e)
	inside := e.Inside(script, flags...).OK()
	reset(e)
	h.Equal(e.T, inside.Stdout, outside.Stdout)
	h.Equal(e.T, inside.Stderr, outside.Stderr)
	return strings.TrimSpace(inside.Stdout)
}
