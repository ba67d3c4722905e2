//go:build guest

package inside

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

const standaloneCgroup = cgroups + "/opencode-pty"

// standalone starts the shipped runit script, as runsv would.
func standalone(t *testing.T) *harness.Supervisor {
	root := asRoot(t)
	root.Project = "/etc/sv/opencode-pty"
	root.Write("conf", "OPTY_USER=tester\n")
	// The harness reads the log from stderr, and runit from stdout.
	return root.SuperviseWith(root.Command("sh", "-c", "exec /usr/share/opencode-pty/runit.run >&2"))
}

func TestStandalone(t *testing.T) {
	t.Cleanup(func() { _ = os.RemoveAll("/run/opencode-pty") })
	s := standalone(t)
	harness.Contains(t, read(t, fmt.Sprintf("/proc/%d/status", s.Process.Pid)), "Uid:\t1000\t1000\t1000\t1000", "Gid:\t1000\t1000\t1000\t1000", "CapPrm:\t0000000000000000")
	checkLimits(t, standaloneCgroup)
	t.Run("the task limit for all sessions", func(t *testing.T) { checkSharedTaskLimit(t, standaloneCgroup) })
	t.Run("out of terminals", checkOutOfTerminals)
	if !t.Run("out of PIDs", checkOutOfPIDs) {
		log := s.Stop(syscall.SIGTERM)
		t.Fatal(log[strings.LastIndex(log, `{"time"`):])
	}
	checkKill(t, standaloneCgroup, s.Process.Pid, func() { s = standalone(t) })

	harness.Contains(t, s.Stop(syscall.SIGTERM), `"msg":"stopped"`)
	sessions, pids := beneath(standaloneCgroup)
	harness.Equal(t, len(sessions)+len(pids), 0)
}

func checkOutOfTerminals(t *testing.T) {
	e := asTester(t)
	restore := set(t, "/proc/sys/kernel/pty/max", read(t, "/proc/sys/kernel/pty/reserve"))
	harness.Contains(t, e.Inside("true", "--private", "--tty").Exits(125).Stderr, "kernel.pty.max")
	e.Inside("true", "--private").OK()
	restore()
	e.Inside("true", "--tty").OK()
}

// checkOutOfPIDs runs out at each step from the fork to a helper's later threads.
func checkOutOfPIDs(t *testing.T) {
	e := asTester(t)
	neighbour := e.Start(`read word; echo "still $word"`)
	for _, left := range []int{0, 1, 3, 6} {
		limit := 0 // below the current count, which may still be falling
		if left > 0 {
			limit = number(t, read(t, standaloneCgroup+"/pids.current")) + left
		}
		restore := set(t, standaloneCgroup+"/pids.max", strconv.Itoa(limit))
		for _, flags := range [][]string{{"--private"}, {"--ro", "/payload"}} { // no spare fits these
			if r := e.Inside("true", flags...); r.Status != 0 || left == 0 {
				harness.Contains(t, r.Exits(125).Stderr, "No more processes")
			}
		}
		restore()
	}
	e.Opty("send", neighbour, `here\n`).OK()
	e.Opty("wait", neighbour, "--for", "still here").OK()
	e.Inside("true").OK()
}

// TestContainer stands in for a runtime that gives a container a writable cgroup
// namespace, and starts the supervisor alone in it.
func TestContainer(t *testing.T) {
	t.Cleanup(func() { _ = os.RemoveAll("/run/opencode-pty") })
	root, e := asRoot(t), asTester(t)
	sh(t, "mkdir "+cgroups+"/container")
	s := root.SuperviseWith(root.Command("sh", "-c", `echo 0 >`+cgroups+`/container/cgroup.procs && exec unshare --cgroup --mount sh -c '
		umount /sys/fs/cgroup && mount -t cgroup2 none /sys/fs/cgroup && exec opencode-pty-supervisor --user tester --require-limits'`))
	harness.Contains(t, e.Inside("tail /dev/zero", "--memory", "16M").Exits(137).Stderr, "memory limit of 16M")
	s.Stop(syscall.SIGTERM)
}

func TestSharedCgroupIsLeftAlone(t *testing.T) {
	e, ours := harness.NewAs(t, 0), cgroups+"/system.slice/vm-run.service"
	harness.Contains(t, e.Exec(e.Command("opencode-pty-supervisor", "--require-limits")).Exits(1).Stderr, "shares the cgroup", "--cgroup")
	harness.Contains(t, e.Inside("true", "--pids", "9").Exits(125).Stderr, "cannot be enforced")
	harness.Equal(t, read(t, ours+"/cgroup.type")+"|"+read(t, ours+"/cgroup.subtree_control"), "domain|")
}

func TestDoctorWithoutUserNamespaces(t *testing.T) {
	e := harness.NewAs(t, tester)
	for _, sysctl := range [][2]string{{"user/max_user_namespaces", "user.max_user_namespaces="}, {"kernel/unprivileged_userns_clone", "kernel.unprivileged_userns_clone=1"}} {
		restore := set(t, "/proc/sys/"+sysctl[0], "0")
		harness.Contains(t, e.Opty("doctor").Exits(1).Stdout, "switched off", "sudo sysctl "+sysctl[1])
		restore()
	}
}
