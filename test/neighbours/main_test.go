// Package neighbours tests that what happens to one project, or to one session, leaves
// the others alone. No test measures time: one side is held stuck until the other has
// finished.
package neighbours

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// patience ends a wait for an event that never comes. No test depends on it to pass.
const patience = time.Minute

// neighbour returns the same user's world, in another project.
func neighbour(e *h.Env, name string) *h.Env {
	other := *e
	other.Project = filepath.Dir(e.Write("~/code/"+name+"/file", ""))
	return &other
}

// A shell is a session that stays, and runs one line at a time.
type shell struct {
	*h.Job
	t testing.TB
}

// openShell returns once the session runs.
func openShell(e *h.Env) shell {
	e.T.Helper()
	s := shell{e.Spawn(e.Command("opty", "run", "sh")), e.T}
	h.Equal(e.T, s.ask("echo up"), "up")
	return s
}

// ask runs a script that prints one line, and returns that line.
func (s shell) ask(script string) string {
	s.t.Helper()
	_, err := fmt.Fprintln(s.Stdin, script)
	h.Must(s.t, err)
	return s.Line()
}

// leave fails the test unless the session ends normally.
func (s shell) leave() {
	s.t.Helper()
	h.Must(s.t, s.Stdin.Close())
	s.Finish().OK()
}

// A workspace is the process of one. The pidfd keeps signals from reaching another
// process that gets its ID.
type workspace struct {
	pid, pidfd int
	t          testing.TB
}

// workspaceOf finds the supervisor's child that has the session's network namespace.
func workspaceOf(supervisor *h.Supervisor, s shell) workspace {
	s.t.Helper()
	network := s.ask("readlink /proc/self/ns/net")
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		status, _ := os.ReadFile(dir + "/status")
		if !strings.HasPrefix(string(status), "Name:\topty-workspace\n") || !strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", supervisor.Process.Pid)) {
			continue
		}
		if own, _ := os.Readlink(dir + "/ns/net"); own == network {
			pid, _ := strconv.Atoi(filepath.Base(dir))
			pidfd, err := unix.PidfdOpen(pid, 0)
			h.Must(s.t, err)
			s.t.Cleanup(func() { _ = unix.Close(pidfd) })
			return workspace{pid, pidfd, s.t}
		}
	}
	s.t.Fatalf("the supervisor has no workspace process in %s", network)
	return workspace{}
}

func (w workspace) signal(signal unix.Signal) error {
	return unix.PidfdSendSignal(w.pidfd, signal, nil, 0)
}

// stop returns once every thread has stopped. Only a parent can wait for that, so it polls.
func (w workspace) stop() {
	w.t.Helper()
	h.Must(w.t, w.signal(unix.SIGSTOP))
	w.t.Cleanup(func() { _ = w.signal(unix.SIGCONT) })
	for !w.isStopped() {
		if isReadable(w.t, w.pidfd, time.Millisecond) {
			w.t.Fatal("the workspace ended instead of stopping")
		}
	}
}

func (w workspace) isStopped() bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", w.pid))
	for _, thread := range threads {
		if status, _ := os.ReadFile(thread); !strings.Contains(string(status), "\nState:\tT") {
			return false
		}
	}
	return len(threads) > 0
}

func isReadable(t testing.TB, fd int, within time.Duration) bool {
	t.Helper()
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(within.Milliseconds()))
		if !errors.Is(err, unix.EINTR) {
			h.Must(t, err)
			return n > 0
		}
	}
}

// await waits for a pidfd or an inotify descriptor to report its event.
func await(t testing.TB, fd int, event string) {
	t.Helper()
	if !isReadable(t, fd, patience) {
		t.Fatalf("gave up waiting for %s", event)
	}
}

// mapping is the config that makes api.test a name for the host's loopback.
const mapping = `add_hosts = ["api.test:127.0.0.1"]`

// hostServer starts a server on loopback. It returns the rule that allows it as
// api.test, and a script that prints "reached" or "blocked".
func hostServer(t *testing.T) (rule, fetch string) {
	h.Need(t, "curl", "curl")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached\n") }))
	t.Cleanup(server.Close)
	rule = fmt.Sprintf("api.test:%d", server.Listener.Addr().(*net.TCPAddr).Port)
	return rule, "curl -s http://" + rule + "/ || echo blocked"
}

// superviseInPrivateMounts starts a supervisor in a mount namespace of its own. It looks
// names up in /etc/hosts alone, so that it asks no DNS server about an unmapped one.
func superviseInPrivateMounts(e *h.Env) *h.Supervisor {
	e.T.Helper()
	e.Write("~/hosts", "127.0.0.1 localhost\n")
	e.Write("~/nsswitch.conf", "hosts: files\n")
	return e.SuperviseWith(e.Command("unshare", "--mount", "--propagation", "private", "sh", "-c", `mount --bind ~/hosts /etc/hosts &&
		mount --bind ~/nsswitch.conf /etc/nsswitch.conf && exec opencode-pty-supervisor --socket "$OPTY_SOCKET"`))
}
