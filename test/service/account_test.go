package service

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/test/harness"
)

func TestRootBecomesTheUser(t *testing.T) {
	t.Parallel()
	base := scratchCgroup(t)
	e := harness.NewAs(t, harness.Ordinary)
	e.Socket = e.Dir + "/made/supervisor.sock"
	e.Vars = append(e.Vars, "OPTY_SOCKET="+e.Socket)
	e.Config(`env = ["FROM=the user's config"]`)
	// The account exists only in the supervisor's own mount namespace.
	passwd := e.Write(e.Dir+"/passwd", fmt.Sprintf("served:x:%d:%[1]d::%s:/bin/sh\n", harness.Ordinary, e.Home))
	cmd := e.Command("sh", "-c", `mount --bind "$0" /etc/passwd && HOME=/root XDG_CONFIG_HOME=/root exec "$@"`, passwd, supervisor, "--user", "served", "--cgroup", base+"/given")
	cmd.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	s := e.SuperviseWith(cmd)

	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/status", s.Process.Pid))
	for _, status := range threads {
		harness.Contains(t, e.Read(status), "Uid:\t4242\t4242\t4242\t4242", "Gid:\t4242\t4242\t4242\t4242", "Groups:\t4242 \n", "CapPrm:\t0000000000000000")
	}
	harness.Equal(t, e.Outside(`stat -c '%u %a' "${OPTY_SOCKET%/*}"`).OK().Stdout, "4242 750\n")
	harness.Equal(t, e.Inside(`echo "$FROM"`).OK().Stdout, "the user's config\n")
	e.Start("cat")
	if len(sessionCgroups(base+"/given")) == 0 {
		t.Fatal("no session is under --cgroup")
	}
	s.Stop(syscall.SIGTERM)
	harness.Equal(t, len(sessionCgroups(base+"/given")), 0)
}

func TestBadFlagsStopTheStart(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		cases := map[string]string{
			"--user opty-test-absent":   "unknown user",
			"--cgroup " + e.Project:     "--cgroup",
			"--max-sessions 0":          "at least 1",
			"--client-unit opencode":    "full name",
			"--client-pidfile relative": "absolute",
		}
		if e.UID != 0 {
			cases["--user root"] = "only root"
		}
		for flags, want := range cases {
			harness.Contains(t, e.Exec(e.Command(append([]string{supervisor}, strings.Fields(flags)...)...)).Exits(1).Stderr, want)
			e.Outside(`test ! -e "$OPTY_SOCKET"`).OK()
		}
	})
}

func TestRequireLimitsRefusesWithoutDelegation(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	e := harness.NewAs(t, harness.Ordinary)
	harness.Contains(t, e.Exec(e.Command(supervisor, "--require-limits")).Exits(1).Stderr, "--require-limits", "not delegated", "--user NAME")
}

func TestOrphansGoBeforeListening(t *testing.T) {
	t.Parallel()
	base := scratchCgroup(t)
	e, neighbour := harness.New(t), harness.New(t)
	neighbour.Supervise("--cgroup", base)
	kept := neighbour.Start("cat")

	s := e.Supervise("--cgroup", base)
	place, err := cgroup.PathOf(s.Process.Pid)
	harness.Must(t, err)
	ours := base + "/" + filepath.Base(filepath.Dir(place)) + "/sessions"
	e.Opty("wait", e.Start(`trap "" TERM HUP; setsid sleep 1000 & echo busy; wait`), "--for", "busy").OK()
	family := hold(t, descendants(s.Process.Pid)...)
	if len(family) < 4 {
		t.Fatalf("found only %d processes", len(family))
	}
	s.Stop(syscall.SIGKILL)
	family.await(t)

	orphan := ours + "/opencode-pty-" + strings.Repeat("f", 32)
	harness.Must(t, os.Mkdir(orphan, 0o755))
	stray := e.Spawn(e.Command("sh", "-c", `echo 0 >"$0/cgroup.procs" && echo in && exec sleep 1000`, orphan))
	stray.Line()
	e.Supervise("--cgroup", base)
	left, _ := filepath.Glob(ours + "/opencode-pty-*")
	harness.Equal(t, len(left), 0)
	stray.Finish().Exits(-1)

	e.Inside("true").OK()
	neighbour.Opty("send", kept, `alive\n`).OK()
	neighbour.Opty("wait", kept, "--for", "alive").OK()
}
