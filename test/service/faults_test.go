package service

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

func TestSIGTERMStopsEverySessionInOrder(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		e.Config(`grace = "5s"`)
		s := e.Supervise()
		polite := e.Spawn(e.Command("opty", "run", "--", "sh", "-c", `trap "echo bye; exit 3" TERM; sleep 1000 & echo up; wait`))
		stubborn := e.Spawn(e.Command("opty", "run", "--", "sh", "-c", `trap "" TERM; echo up; exec sleep 1000`))
		polite.Line()
		stubborn.Line()
		e.Start("cat")
		family := hold(t, descendants(s.Process.Pid)...)

		exits := entries(t, s.Stop(syscall.SIGTERM), "exit")
		harness.Equal(t, s.ProcessState.ExitCode(), 0)
		harness.Equal(t, polite.Finish().Exits(3).Stdout, "bye\n")
		stubborn.Finish().Exits(137)
		harness.Equal(t, len(exits), 3)
		for _, exit := range exits {
			harness.Equal[any](t, exit["result"], "stopped")
		}
		family.await(t)
	})
}

func TestDeadWorkspaceIsReplaced(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		s := e.Supervise()
		job := e.Spawn(e.Command("opty", "run", "--", "sh", "-c", "echo kept >~/file; echo up; exec sleep 1000"))
		job.Line()
		for range 2 { // with a session in it, and idle
			workspaces := hold(t, children(s.Process.Pid)...) // the one that stands by too
			harness.Equal(t, len(workspaces) > 0, true)
			workspaces.kill(t)
			harness.Equal(t, e.Inside("cat ~/file").OK().Stdout, "kept\n")
		}
		harness.Contains(t, job.Finish().Exits(125).Stderr, "killed from outside")
	})
}

func TestDeadSpareIsReplaced(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		s := e.Supervise()
		job := e.Spawn(e.Command("opty", "run", "--", "sh", "-c", "echo up; cat"))
		job.Line()
		workspace := slices.DeleteFunc(children(s.Process.Pid), func(pid int) bool { return !runs(pid, "cat") })[0]
		for range 3 {
			var spares processes
			for len(spares) == 0 { // nothing announces a spare
				e.Inside("true").OK()
				spares = hold(t, slices.DeleteFunc(children(workspace), func(child int) bool { return !isLauncher(child) || runs(child, "cat") })...)
			}
			spares.kill(t)
			harness.Equal(t, e.Inside("echo served").OK().Stdout, "served\n")
		}
		harness.Must(t, job.Stdin.Close())
		job.Finish().OK()
	})
}

func isLauncher(pid int) bool {
	process, _ := census.Find(pid)
	return process.Name == "opty-launcher"
}

func runs(launcher int, word string) bool {
	return slices.ContainsFunc(descendants(launcher), func(pid int) bool {
		cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		return strings.Contains(string(cmdline), word)
	})
}

// pastReserve returns the lowest limit that a supervisor can have started with. The last
// /dev/null that it has open is what it gives up to tell a client that no descriptor is left.
func pastReserve(pid int) (limit uint64) {
	for fd := range uint64(200) {
		if target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd)); target == os.DevNull {
			limit = fd + 1
		}
	}
	return limit
}

// TestOutOfDescriptors runs out at every step of a launch in turn.
func TestOutOfDescriptors(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	s := e.Supervise()
	neighbour := e.Start("cat")
	var before unix.Rlimit
	harness.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_NOFILE, nil, &before))

	failures := 0
	for limit := pastReserve(s.Process.Pid); ; limit++ {
		harness.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: before.Max}, nil))
		r := e.Inside("true", "--private")
		if r.Status == 0 {
			break
		}
		if failures++; r.Status != 125 || !strings.Contains(r.Stderr, "out of file descriptors") {
			t.Errorf("with %d descriptors: status %d: %s", limit, r.Status, r.Stderr)
		}
		if limit > 200 {
			t.Fatal("descriptors leak")
		}
	}
	harness.Equal(t, failures > 0, true)
	harness.Must(t, unix.Prlimit(s.Process.Pid, unix.RLIMIT_NOFILE, &before, nil))
	e.Inside("true").OK()
	e.Opty("send", neighbour, `alive\n`).OK()
	e.Opty("wait", neighbour, "--for", "alive").OK()
}

// limitableUser returns a world that RLIMIT_NPROC binds, as it does not bind root,
// and a way to set that limit for one of its processes.
func limitableUser(t *testing.T) (*harness.Env, func(pid int, soft string) harness.Result) {
	harness.NeedRoot(t)
	harness.Need(t, "prlimit", "util-linux")
	e := harness.NewAs(t, harness.Ordinary)
	return e, func(pid int, soft string) harness.Result {
		return e.Outside(fmt.Sprintf("prlimit --pid %d --nproc=%s:", pid, soft))
	}
}

func TestOutOfPIDs(t *testing.T) {
	t.Parallel()
	e, limit := limitableUser(t)
	s := e.Supervise()
	neighbour := e.Start("cat")

	limit(s.Process.Pid, "1").OK()
	var jobs []*harness.Job // at once, so that the supervisor itself wants threads
	for range 12 {
		jobs = append(jobs, e.Spawn(e.Command("opty", "run", "--private", "--", "true")))
	}
	served := 0
	for _, job := range jobs {
		if r := job.Finish(); r.Status == 0 {
			served++
		} else {
			harness.Contains(t, r.Exits(125).Stderr, "No more processes", "ulimit -u")
		}
	}
	harness.Equal(t, served <= 1, true) // by a workspace that stood by, from before the limit
	e.Opty("send", neighbour, `alive\n`).OK()
	e.Opty("wait", neighbour, "--for", "alive").OK()
	limit(s.Process.Pid, strings.TrimSpace(e.Outside("prlimit --nproc --noheadings --output SOFT").OK().Stdout)).OK()
	e.Inside("true", "--private").OK()
}

// TestSessionNeedsNoThreadOnceStarted takes the last PID from all that serves a session.
func TestSessionNeedsNoThreadOnceStarted(t *testing.T) {
	t.Parallel()
	e, limit := limitableUser(t)
	s := e.Supervise()
	id := e.Start("echo up; read line")
	e.Opty("wait", id, "--for", "up").OK()
	for _, pid := range descendants(s.Process.Pid) {
		limit(pid, "1") // it may be gone
	}
	harness.Contains(t, e.Inside("true", "-e", "NO=spare").Exits(125).Stderr, "No more processes")
	e.Opty("kill", id).OK()
	e.Opty("wait", id).Exits(143)
}

func TestDifferentBuilds(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	other := e.Dir + "/other-opty"
	build := exec.Command("go", "build", "-trimpath", "-ldflags=-s -w -X opencode-pty-supervisor/internal/version.Version=v99", "-o", other, "opencode-pty-supervisor/cmd/opty")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	s := e.Supervise()
	harness.Equal(t, e.Exec(e.Command(other, "run", "--", "echo", "works")).OK().Stdout, "works\n")
	harness.Contains(t, e.Exec(e.Command(other, "doctor")).OK().Stdout, "opty is v99", "opty shutdown")

	for _, newer := range []string{"teleport {}", `list {"restriction":true}`} {
		answer := request(e, newer)
		harness.Equal(t, answer.Type, wire.TypeError)
		harness.Contains(t, string(answer.Payload), "does not know", "opty shutdown")
	}
	harness.Equal(t, request(e, `shutdown {"newer":true}`).Type, wire.TypeReply)
	harness.Must(t, s.Wait())
}

func TestUpgradeUnderARunningSupervisor(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Outside(fmt.Sprintf("mkdir ~/old && cp %s/opencode-pty-[sl]* ~/old", harness.Bin)).OK()
	e.SuperviseWith(e.Command("sh", "-c", "exec ~/old/"+supervisor))
	e.Outside("echo broken >~/old/opencode-pty-launcher").OK()
	e.Inside("true").OK()
}
