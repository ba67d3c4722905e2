package service

import (
	"bufio"
	"fmt"
	"syscall"
	"testing"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/harness"
)

func stall(t *testing.T, s *harness.Supervisor) (resume func()) {
	resume = func() { _ = s.Process.Signal(syscall.SIGCONT) }
	t.Cleanup(resume)
	harness.Must(t, s.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(s.Process.Pid, nil, syscall.WUNTRACED, nil)
	harness.Must(t, err)
	return resume
}

func TestAStoppedSupervisorIsReported(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	s := e.Supervise()
	id := e.Start("cat")
	running := e.Spawn(e.Command("opty", "run", "--timeout", "3s", "--", "sh", "-c", "echo up; sleep 1000"))
	running.Line()
	resume := stall(t, s)
	fix := fmt.Sprintf("kill -CONT %d", s.Process.Pid)

	harness.Contains(t, e.Opty("doctor").Exits(1).Stdout, "is stopped", fix)
	for _, args := range [][]string{{"run", "--timeout", "100ms", "touch", "late"}, {"start", "--timeout", "100ms", "touch", "late"}, {"wait", id, "--timeout", "100ms"}} {
		harness.Contains(t, e.Opty(args...).Exits(124).Stderr, "the time limit ran out", fix)
	}
	harness.Contains(t, running.Finish().Exits(124).Stderr, "time")

	// A request without a limit says so, and is served in the end.
	ls := e.Command("opty", "ls")
	said, err := ls.StderrPipe()
	harness.Must(t, err)
	harness.Must(t, ls.Start())
	line, _ := bufio.NewReader(said).ReadString('\n')
	harness.Contains(t, line, "opty: still waiting", fix)
	resume()
	harness.Must(t, ls.Wait())
	e.Inside("test -e late").Fails()
}

func TestASupervisorThatAcceptsNothingIsReported(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	listener, err := socket.Listen(e.Socket)
	harness.Must(t, err)
	defer syscall.Close(listener)
	harness.Contains(t, e.Inside("true", "--timeout", "100ms").Exits(124).Stderr, "does not answer", "restart")
}

func TestAFullSupervisorNamesItsLimit(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Supervise("--max-sessions", "2")
	e.Start("cat")
	e.Start("cat")
	for _, command := range []string{"run", "start"} {
		harness.Contains(t, e.Opty(command, "true").Exits(125).Stderr, "opty: session limit reached: the supervisor runs 2 at once", "--max-sessions")
	}
}
