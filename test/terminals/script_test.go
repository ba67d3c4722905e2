// Package terminals drives real programs through the real binaries.
package terminals

import (
	"errors"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// TestScripts runs testdata, with these commands beside testscript's own:
//
//	need PROGRAM PACKAGE   skip if the program is missing
//	start ARG...           run `opty start ARG...`, and set $id
//	status N ARG...        run `opty ARG...`, which must exit with N
//	shows RE               wait until `opty screen $id` matches
func TestScripts(t *testing.T) {
	t.Parallel()
	type testKey struct{}
	testscript.Run(t, testscript.Params{
		Dir:      "testdata",
		Deadline: time.Now().Add(5 * time.Minute),
		Setup: func(env *testscript.Env) error {
			t, _ := env.T().(testing.TB)
			env.Values[testKey{}], env.Vars = t, append(env.Vars, harness.New(t).Vars...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"need": func(ts *testscript.TestScript, _ bool, args []string) {
				t, _ := ts.Value(testKey{}).(testing.TB)
				harness.Need(t, "/usr/bin/"+args[0], args[1])
			},
			"start": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(ts.Exec("opty", append([]string{"start"}, args...)...))
				ts.Setenv("id", strings.TrimSpace(ts.ReadFile("stdout")))
			},
			"status": status,
			"shows":  shows,
		},
	})
}

func status(ts *testscript.TestScript, _ bool, args []string) {
	got, err := 0, ts.Exec("opty", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the status is %d, want %s", got, args[0])
	}
}

func shows(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	if !eventually(func() bool {
		ts.Check(ts.Exec("opty", "screen", ts.Getenv("id")))
		return pattern.MatchString(ts.ReadFile("stdout"))
	}) {
		ts.Fatalf("the screen never matched %s", pattern)
	}
}

// eventually is for states that no event announces, such as a screen's. Its
// limit only ends a test that has failed.
func eventually(holds func() bool) bool {
	deadline := time.Now().Add(30 * time.Second)
	for pause := 2 * time.Millisecond; !holds(); pause = min(2*pause, 200*time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
