// Package project tests what a session gets of its project: git in every layout,
// protected paths, and the config.
package project

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const addSubmodule = `git init -q ../lib && git -C ../lib commit -q --allow-empty -m lib &&
	git submodule -q add ../lib deps/lib && git commit -qm submodule`
