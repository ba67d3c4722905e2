//go:build guest

package inside

import (
	"os"
	"strconv"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/harness"
)

// This test runs in vm-run.service, and is itself the pinned client.
const (
	ourUnit       = "vm-run.service"
	ourInvocation = "/run/systemd/units/invocation:" + ourUnit
)

func connect(e *harness.Env) *client.Conn {
	fd, err := socket.Connect(e.Socket)
	harness.Must(e.T, err)
	conn, err := client.Adopt(fd)
	harness.Must(e.T, err)
	e.T.Cleanup(conn.Close)
	return conn
}

// launch returns the refusal, if any.
func launch(e *harness.Env, conn *client.Conn) string {
	dir, err := client.OpenDir(e.Project)
	harness.Must(e.T, err)
	defer dir.Close()
	if _, err := conn.Do(client.Request{Op: api.OpStart, Params: api.Launch{Argv: api.Strings{"/bin/true"}}, Dir: dir}, &api.Started{}); err != nil {
		return err.Error()
	}
	return ""
}

func TestPinnedClients(t *testing.T) {
	e := harness.NewAs(t, 0)
	pidfile := e.Write(e.Dir+"/main-pid", strconv.Itoa(os.Getpid()))
	e.Supervise("--client-unit", ourUnit, "--client-pidfile", pidfile)
	harness.Equal(t, launch(e, connect(e)), "")
	harness.Contains(t, e.Inside("true").Exits(125).Stderr, "is not the main process")

	invocation, err := os.Readlink(ourInvocation)
	harness.Must(t, err)
	relink := func(id string) {
		_ = os.Remove(ourInvocation)
		if id != "" {
			harness.Must(t, os.Symlink(id, ourInvocation))
		}
	}
	moveTo := func(dir string) {
		harness.Must(t, os.MkdirAll(cgroups+dir, 0o755))
		harness.Must(t, os.WriteFile(cgroups+dir+"/cgroup.procs", []byte("0"), 0))
	}
	restore := func() {
		relink(invocation)
		moveTo("/system.slice/" + ourUnit)
		e.Write(pidfile, strconv.Itoa(os.Getpid()))
		harness.Must(t, os.Chmod(pidfile, 0o644))
	}
	defer restore()

	for _, c := range []struct {
		refusal string
		change  func()
	}{
		{"has no invocation", func() { relink("") }},
		{"earlier invocation", func() { relink("0123456789abcdef0123456789abcdef") }},
		{"is in the cgroup", func() { moveTo("/elsewhere") }},
		{"is in the cgroup", func() { moveTo("/other.service/" + ourUnit) }},
		{"is not the main process", func() { e.Write(pidfile, "1") }},
		{"writable by nobody else", func() { harness.Must(t, os.Chmod(pidfile, 0o666)) }},
	} {
		// Connections are admitted in order, so an answer on the second shows that the first is.
		admitted := connect(e)
		_, err := connect(e).Do(client.Request{Op: api.OpStatus, Params: api.None{}}, &api.Status{})
		harness.Must(t, err)
		c.change()
		harness.Contains(t, launch(e, admitted), c.refusal)
		harness.Contains(t, launch(e, connect(e)), c.refusal)
		restore()
	}
}

func TestPinnedToAStoppedUnit(t *testing.T) {
	e := harness.NewAs(t, 0)
	e.Write("/run/systemd/system/idle.service", "[Service]\nExecStart=sleep 1000\n")
	e.Supervise("--client-unit", "idle.service")
	sh(t, "systemctl start idle.service")
	harness.Contains(t, launch(e, connect(e)), "is in the cgroup")
	sh(t, "systemctl stop idle.service")
	harness.Contains(t, launch(e, connect(e)), "the unit is not running")
}
