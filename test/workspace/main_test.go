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

// shell starts a session that runs each line that it is sent, and returns a function
// that gives a script's exit status there.
func shell(e *h.Env) (job *h.Job, run func(script string) string) {
	job = e.Spawn(e.Command("opty", "run", "sh", "-c", `while read -r line; do (eval "$line") >/dev/null 2>&1; echo $?; done`))
	run = func(script string) string {
		_, _ = job.Stdin.Write([]byte(script + "\n"))
		return job.Line()
	}
	h.Equal(e.T, run("true"), "0")
	return job, run
}
