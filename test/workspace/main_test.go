// Package workspace tests that a project's sessions work together as on one small machine,
// whatever they or the host do to it.
package workspace

import (
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eachRepo runs a test in a repository with one commit, under a supervisor that has said
// what it says only once.
func eachRepo(t *testing.T, test func(t *testing.T, e *h.Env)) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Inside("true").OK()
		test(t, e)
	})
}
