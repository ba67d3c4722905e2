// Package service tests the supervisor as an operator meets it. What needs
// systemd or real limits is in test/guest.
package service

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

func TestMain(m *testing.M) { harness.Main(m) }

const supervisor = "opencode-pty-supervisor"

// scratchCgroup is a cgroup of the test's own. Call it before starting a supervisor.
func scratchCgroup(t *testing.T) string {
	harness.NeedRoot(t)
	dir, err := cgroup.CurrentDir()
	if err == nil {
		dir, err = os.MkdirTemp(dir, "opty-test-")
	}
	if err != nil {
		harness.Skip(t, "this needs a writable cgroup v2 hierarchy: %v", err)
	}
	harness.Must(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() { harness.Must(t, exec.Command("find", dir, "-type", "d", "-delete").Run()) })
	return dir
}

func sessionCgroups(base string) []string {
	dirs, _ := filepath.Glob(base + "/*/sessions/opencode-pty-*")
	return dirs
}

// request sends a first frame without a client's checks, and returns the answer.
func request(e *harness.Env, payload string) wire.Frame {
	fd, err := socket.Connect(e.Socket)
	harness.Must(e.T, err)
	file := os.NewFile(uintptr(fd), "socket")
	defer file.Close()
	conn := wire.NewConn(file)
	_ = conn.Write(wire.TypeRequest, []byte(payload)) // a refusal may come first
	frame, err := conn.Read()
	harness.Must(e.T, err)
	return frame
}

func children(pid int) (pids []int) {
	stats, _ := filepath.Glob("/proc/[0-9]*/stat")
	for _, path := range stats {
		stat, _ := os.ReadFile(path)
		fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		if len(fields) > 1 && fields[1] == strconv.Itoa(pid) {
			child, _ := strconv.Atoi(filepath.Base(filepath.Dir(path)))
			pids = append(pids, child)
		}
	}
	return pids
}

func descendants(pid int) (pids []int) {
	for _, child := range children(pid) {
		pids = append(append(pids, child), descendants(child)...)
	}
	return pids
}

// processes are held by pidfd, so that no other can be taken for them.
type processes []int

func hold(t *testing.T, pids ...int) (held processes) {
	for _, pid := range pids {
		if pidfd, err := unix.PidfdOpen(pid, 0); err == nil {
			held = append(held, pidfd)
			t.Cleanup(func() { _ = unix.Close(pidfd) })
		}
	}
	return held
}

func (p processes) kill(t *testing.T) {
	for _, pidfd := range p {
		_ = unix.PidfdSendSignal(pidfd, syscall.SIGKILL, nil, 0)
	}
	p.await(t)
}

func (p processes) await(t *testing.T) {
	t.Helper()
	for _, pidfd := range p {
		n, err := 0, error(unix.EINTR)
		for errors.Is(err, unix.EINTR) {
			n, err = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 120_000)
		}
		if n != 1 {
			t.Fatal("a process survives")
		}
	}
}

// entries returns the log's lines with a message, and fails if any line is not JSON.
func entries(t *testing.T, log, message string) (found []map[string]any) {
	t.Helper()
	for line := range strings.Lines(log) {
		var entry map[string]any
		if err := json.Unmarshal([]byte(line), &entry); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		if entry["msg"] == message {
			found = append(found, entry)
		}
	}
	return found
}
