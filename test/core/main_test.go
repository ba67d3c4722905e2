// Package core tests running a command: the protocol, opty run and the helper.
package core

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// TestScripts runs the sessions in testdata. `status N COMMAND...` runs a command
// and checks its exit status.
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			e := h.New(t)
			env.Vars = append(env.Vars, e.Vars...)
			env.Setenv("PROJECT", e.Project)
			env.Cd = e.Project
			e.Inside("true").OK() // which also gets the host's one notice out of the way
			return os.CopyFS(e.Project, os.DirFS(env.WorkDir))
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("sh", append([]string{"-c", `want=$0; "$@"; got=$?; [ $got = $want ] || { echo "status $got" >&2; exit 1; }`}, args...)...))
			},
		},
	})
}
