// Package project tests what a session gets of its project: git in every layout,
// protected paths, and the config.
package project

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eachRepo runs a test in a repository with one commit, by a user who has a git identity.
func eachRepo(t *testing.T, test func(t *testing.T, e *h.Env)) {
	h.Need(t, "git", "git")
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/.gitconfig", "[user]\nname = Test User\nemail = user@example.com\n[init]\ndefaultBranch = main\n[protocol \"file\"]\nallow = always\n")
		e.Outside("git init -q && echo one > file && git add . && git commit -qm one").OK()
		test(t, e)
	})
}

// at returns the world with another working directory.
func at(e *h.Env, dir string) *h.Env {
	moved := *e
	moved.Project = e.Path(dir)
	return &moved
}

const addSubmodule = `git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib &&
	git submodule -q add ../lib deps/lib && git commit -qm submodule`
