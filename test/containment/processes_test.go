package containment

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestNoPrivileges(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		// Every thread there is: PID 1's and the shell's.
		threads := strings.Split(e.Inside("cat /proc/[0-9]*/task/*/status").OK().Stdout, "Name:")[1:]
		if len(threads) < 2 {
			t.Fatalf("saw only %d threads", len(threads))
		}
		for _, status := range threads {
			h.Contains(t, status, "NoNewPrivs:\t1", "Seccomp:\t2")
			for _, set := range []string{"Inh", "Prm", "Eff", "Bnd", "Amb"} {
				h.Contains(t, status, "Cap"+set+":\t0000000000000000")
			}
		}
		e.Inside(`test "$(id -u)" != 0 && id -un && id -gn && touch f && chown "$(id -un)" f`).OK()
	})
}

func TestSignalStateIsClean(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		const ignoring = "trap '' INT HUP QUIT TSTP TTOU PIPE; "
		h.Lacks(t, e.Outside(ignoring+"cat /proc/self/status").OK().Stdout, "SigIgn:\t0000000000000000")
		h.Contains(t, e.Outside(ignoring+"opty run cat /proc/self/status").OK().Stdout, "SigIgn:\t0000000000000000", "SigBlk:\t0000000000000000")
	})
}

func TestOtherWorkspacesAreOutOfSight(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		marker := fmt.Sprintf("neighbour-%d", e.UID)
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", "echo up; read line; echo alive", marker))
		h.Equal(t, job.Line(), "up")
		const look = "cat /proc/[0-9]*/cmdline; true"
		h.Contains(t, e.Outside(look).Stdout, marker)
		h.Contains(t, e.Inside(look).OK().Stdout, marker)
		e.Write("~/code/other/file", "")
		for _, apart := range []string{"--private", "--profile=browser", "--project=~/code/other"} {
			h.Lacks(t, e.Inside(look, apart).OK().Stdout, marker, "supervisor")
			e.Inside("kill -KILL -1; true", apart).OK()
		}
		h.Must(t, job.Stdin.Close())
		h.Equal(t, job.Finish().OK().Stdout, "alive\n")
	})
}

func TestPIDOneIsOutOfReach(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		installProbe(t, e)
		h.Equal(t, e.Inside("exec ./probe probe peek $$").OK().Stdout, "EFAULT\n") // allowed, at a bad address
		h.Equal(t, e.Inside("./probe probe peek 1").OK().Stdout, "EPERM\n")
		for _, file := range []string{"exe", "environ", "mem", "fd/3", "root/etc/passwd"} {
			e.Inside("head -c 0 /proc/1/" + file).Fails()
		}
		e.Inside("for signal in $(seq 1 64); do kill -$signal 1; done; exit 9").Exits(9)
	})
}

func TestTheCallersEnvironmentStaysOutside(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Vars = append(e.Vars, "API_TOKEN=canary-value", "LD_PRELOAD=")
		const look = "cat /proc/[0-9]*/environ 2>/dev/null; env"
		h.Contains(t, e.Outside("env").Stdout, "canary-value")
		h.Lacks(t, e.Inside(look).OK().Stdout, "canary-value", "LD_PRELOAD")
		h.Contains(t, e.Inside(look, "-e", "API_TOKEN").OK().Stdout, "API_TOKEN=canary-value")
		h.Lacks(t, e.Inside(look).OK().Stdout, "canary-value")
		h.Lacks(t, e.Log(), "canary-value")
	})
}

// stubborn leaves processes of every awkward kind. They all hold a lock on the
// file "lock", which is therefore free exactly when the last is gone.
const stubborn = `exec 9>lock; flock 9; trap '' TERM HUP INT
	(while :; do sleep 1; done) &
	( (sleep 1000 &) & )
	setsid sh -c 'sleep 1000 & kill -STOP $$' &
	echo up; read line`

func lock(t *testing.T, e *h.Env, flags int) error {
	file, err := os.Open(e.Path("lock"))
	h.Must(t, err)
	defer file.Close()
	return syscall.Flock(int(file.Fd()), syscall.LOCK_EX|flags)
}

func TestNothingOutlivesTheExit(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		for _, mode := range []string{"--no-tty", "--tty"} {
			job := e.Spawn(e.Command("opty", "run", mode, "sh", "-c", stubborn))
			h.Equal(t, job.Line(), "up")
			h.Equal(t, lock(t, e, syscall.LOCK_NB), error(syscall.EWOULDBLOCK))
			_, _ = job.Stdin.Write([]byte("\n"))
			h.Contains(t, job.Finish().OK().Stderr, "leftover processes")
			h.Must(t, lock(t, e, syscall.LOCK_NB))
		}
	})
}

func TestNothingOutlivesTheClient(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", stubborn+"; sleep 1000"))
		h.Equal(t, job.Line(), "up")
		h.Equal(t, lock(t, e, syscall.LOCK_NB), error(syscall.EWOULDBLOCK))
		h.Must(t, job.Process.Kill())
		h.Must(t, lock(t, e, 0))
	})
}

func TestNothingOutlivesTheSupervisor(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		supervisor := e.Supervise()
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", stubborn))
		h.Equal(t, job.Line(), "up")
		supervisor.Stop(syscall.SIGKILL)
		h.Must(t, lock(t, e, 0))
		h.Contains(t, job.Finish().Exits(125).Stderr, "opty: the supervisor went away")
	})
}
