package harness

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
)

// A Supervisor is one that the test started itself.
type Supervisor struct {
	*exec.Cmd
	log chan string
}

// Supervise starts a supervisor on the world's socket, and waits until it listens.
func (e *Env) Supervise(flags ...string) *Supervisor {
	e.T.Helper()
	return e.SuperviseWith(e.Command(append([]string{"opencode-pty-supervisor", "--socket", e.Socket}, flags...)...))
}

// SuperviseWith does the same with a prepared command.
func (e *Env) SuperviseWith(cmd *exec.Cmd) *Supervisor {
	e.T.Helper()
	reader, writer, err := os.Pipe()
	Must(e.T, err)
	cmd.Stderr = writer
	Must(e.T, cmd.Start())
	Must(e.T, writer.Close())
	s, lines := &Supervisor{cmd, make(chan string, 1)}, bufio.NewReader(reader)
	e.T.Cleanup(func() { _, _ = cmd.Process.Signal(syscall.SIGTERM), cmd.Wait() })
	first, _ := lines.ReadString('\n')
	if !strings.Contains(first, `"msg":"listening"`) {
		e.T.Fatalf("the supervisor did not start: %s", first)
	}
	go func() {
		defer reader.Close()
		rest, _ := io.ReadAll(lines)
		s.log <- first + string(rest)
	}()
	return s
}

// Stop sends a signal, waits for the exit and returns the log.
func (s *Supervisor) Stop(signal syscall.Signal) string {
	_, _ = s.Process.Signal(signal), s.Wait()
	return <-s.log
}
