package harness

import (
	"bytes"
	"fmt"
	"os"
	"slices"
)

// A Shell is a session that runs each line that it is given.
type Shell struct {
	*Job
	env *Env
	pid string
}

// Shell starts one with the flags.
func (e *Env) Shell(flags ...string) *Shell {
	e.T.Helper()
	const script = `echo $$; while read -r line; do (eval "$line") </dev/null >/dev/null 2>&1; echo $?; done`
	s := &Shell{Job: e.Spawn(e.Command(slices.Concat([]string{"opty", "run"}, flags, []string{"sh", "-c", script})...)), env: e}
	s.pid = s.Line()
	return s
}

// Run returns the exit status of a line.
func (s *Shell) Run(line string) string {
	s.t.Helper()
	_, _ = fmt.Fprintln(s.Stdin, line)
	return s.Line()
}

// Must fails the test unless the line succeeds.
func (s *Shell) Must(line string) {
	s.t.Helper()
	if status := s.Run(line); status != "0" {
		s.t.Fatalf("%q gave status %s", line, status)
	}
}

// Rest returns once the supervisor has seen the shell asleep, and has dealt with all that
// the host has done.
func (s *Shell) Rest() {
	s.t.Helper()
	s.env.Inside("until grep -q '^State:.S' /proc/" + s.pid + "/status; do :; done").OK()
	s.env.Opty("ls", "--json").OK()
}

// Leave ends the session, which must succeed, and returns what opty said.
func (s *Shell) Leave() string {
	s.t.Helper()
	Must(s.t, s.Stdin.Close())
	return s.Finish().OK().Stderr
}

// Keeps runs a script inside, and fails the test if that changes a file of the host's.
func (e *Env) Keeps(name, script string, flags ...string) Result {
	e.T.Helper()
	before, _ := os.ReadFile(e.Path(name))
	result := e.Inside(script, flags...)
	if after, _ := os.ReadFile(e.Path(name)); !bytes.Equal(after, before) {
		e.T.Fatalf("%q changed %s on the host, to %q", script, name, after)
	}
	return result
}
