//go:build guest

// Package inside runs as root in a throw-away guest, and changes it freely.
package inside

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/harness"
)

const (
	tester  = 1000
	cgroups = "/sys/fs/cgroup"
	service = "opencode-pty-supervisor.service"
)

func TestMain(m *testing.M) {
	if _, err := os.Stat("/payload/.vm-command"); err != nil {
		fmt.Fprintln(os.Stderr, "these tests would wreck a host; run: go test ./test/guest")
		os.Exit(1)
	}
	if err := errors.Join(os.MkdirAll("/home/tester/app", 0o755), os.Chown("/home/tester", tester, tester), os.Chown("/home/tester/app", tester, tester)); err != nil {
		panic(err)
	}
	// At fixed addresses, the emulator translates a library once.
	_ = os.WriteFile("/proc/sys/kernel/randomize_va_space", []byte("0"), 0)
	harness.Main(m)
}

// asTester finds its supervisor as a real user does, without OPTY_SOCKET.
func asTester(t *testing.T, vars ...string) *harness.Env {
	return &harness.Env{T: t, UID: tester, Home: "/home/tester", Project: "/home/tester/app", Vars: append(vars, "HOME=/home/tester", "PATH=/usr/bin")}
}

func asRoot(t *testing.T) *harness.Env {
	return &harness.Env{T: t, Home: "/root", Project: "/", Vars: []string{"HOME=/root", "PATH=/usr/bin:/usr/sbin"}}
}

// sh runs a script as root.
func sh(t *testing.T, script string) string {
	t.Helper()
	return strings.TrimSpace(asRoot(t).Outside(script).OK().Stdout)
}

func read(t *testing.T, path string) string {
	t.Helper()
	return strings.TrimSpace(asRoot(t).Read(path))
}

func number(t *testing.T, text string) int {
	t.Helper()
	n, err := strconv.Atoi(text)
	harness.Must(t, err)
	return n
}

// set writes a kernel file until the test ends.
func set(t *testing.T, path, value string) (restore func()) {
	t.Helper()
	before := read(t, path)
	restore = func() { _ = os.WriteFile(path, []byte(before), 0) }
	t.Cleanup(restore)
	harness.Must(t, os.WriteFile(path, []byte(value), 0))
	return restore
}

// eventually polls, for what gives no event without D-Bus.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for patience := time.Now().Add(time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(patience) {
			t.Fatal("gave up waiting until " + what)
		}
	}
}

func describe(e *harness.Env, id string) api.Session {
	e.T.Helper()
	var sessions []api.Session
	harness.Must(e.T, json.Unmarshal([]byte(e.Opty("ls", "--json").OK().Stdout), &sessions))
	for _, session := range sessions {
		if session.ID == id {
			return session
		}
	}
	e.T.Fatalf("%s is not listed", id)
	return api.Session{}
}

// beneath returns the cgroups of sessions, and every process, under a cgroup.
func beneath(top string) (sessions []string, pids []int) {
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return nil
		}
		if filepath.Base(filepath.Dir(path)) == "sessions" {
			sessions = append(sessions, path)
		}
		procs, _ := os.ReadFile(path + "/cgroup.procs")
		for field := range strings.FieldsSeq(string(procs)) {
			pid, _ := strconv.Atoi(field)
			pids = append(pids, pid)
		}
		return nil
	})
	return sessions, pids
}

// watch returns a function that waits until all the processes have ended.
func watch(t *testing.T, pids []int) (await func()) {
	var pidfds []int
	for _, pid := range pids {
		if pidfd, err := unix.PidfdOpen(pid, 0); err == nil {
			pidfds = append(pidfds, pidfd)
		}
	}
	return func() {
		t.Helper()
		for _, pidfd := range pidfds {
			n, err := 0, error(unix.EINTR)
			for errors.Is(err, unix.EINTR) {
				n, err = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, 60_000)
			}
			if n != 1 {
				t.Fatalf("a process survives: %s", read(t, fmt.Sprintf("/proc/self/fdinfo/%d", pidfd)))
			}
			_ = unix.Close(pidfd)
		}
	}
}
