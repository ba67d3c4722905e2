package release

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/creack/pty"

	h "opencode-pty-supervisor/test/harness"
)

// A terminal is the person's side of an opty that runs on a PTY.
type terminal struct {
	t      testing.TB
	cmd    *exec.Cmd
	master *os.File
}

func (w *world) onTerminal(args ...string) terminal {
	w.T.Helper()
	cmd := w.Command(append([]string{"opty"}, args...)...)
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 80, Rows: 24})
	h.Must(w.T, err)
	w.T.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), master.Close() })
	return terminal{w.T, cmd, master}
}

func (p terminal) await(text string) terminal {
	p.t.Helper()
	for shown, buffer := "", make([]byte, 4096); !strings.Contains(shown, text); {
		n, err := p.master.Read(buffer)
		if err != nil {
			p.t.Fatalf("%q showed %q, and never %q", p.cmd.Args, shown, text)
		}
		shown += string(buffer[:n])
	}
	return p
}

func (p terminal) press(keys string) terminal {
	p.t.Helper()
	_, err := p.master.WriteString(keys)
	h.Must(p.t, err)
	return p
}

// succeeds waits for the exit, and returns what was shown since the last await.
func (p terminal) succeeds() string {
	p.t.Helper()
	rest, _ := io.ReadAll(p.master) // ends with EIO
	if _ = p.cmd.Wait(); !p.cmd.ProcessState.Success() {
		p.t.Fatalf("%q ended with %v after %q", p.cmd.Args, p.cmd.ProcessState, rest)
	}
	return string(rest)
}
