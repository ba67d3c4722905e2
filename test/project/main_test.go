// Package project tests what a session gets of its project: git in every layout,
// protected paths, and the config.
package project

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// at returns the world with another working directory.
func at(e *h.Env, dir string) *h.Env {
	moved := *e
	moved.Project = e.Path(dir)
	return &moved
}

const addSubmodule = `git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib &&
	git submodule -q add ../lib deps/lib && git commit -qm submodule`
