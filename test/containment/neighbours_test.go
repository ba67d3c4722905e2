package containment

import (
	"os"
	"strings"
	"syscall"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// This file is about the sessions of one workspace, which share process numbers.

// waiting starts a session that waits for a line, and returns it with its PID inside.
func waiting(e *h.Env, flags ...string) (job *h.Job, pid string) {
	job = e.Spawn(e.Command(append(append([]string{"opty", "run"}, flags...), "sh", "-c", "echo $$; read line; echo alive")...))
	return job, job.Line()
}

func survives(t *testing.T, job *h.Job) {
	t.Helper()
	h.Must(t, job.Stdin.Close())
	h.Equal(t, job.Finish().OK().Stdout, "alive\n")
}

func TestNeighboursFindAndSignalEachOther(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		id := e.Start("echo $$ >pid; echo up; exec sleep 1000")
		e.Opty("wait", id, "--for", "up").OK()
		h.Contains(t, e.Inside("cd /proc/$(cat pid) && cat cmdline environ && readlink cwd fd/0").OK().Stdout, "1000", "HOME=", e.Project, "/dev/pts/")
		e.Inside("kill -USR1 $(cat pid)").OK()
		e.Opty("wait", id).Exits(128 + int(syscall.SIGUSR1))
		e.Inside("kill -0 $(cat pid)").Fails()
	})
}

func TestWhatOneWasGivenStaysWithIt(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		installProbe(t, e)
		e.Vars = append(e.Vars, "TOKEN=canary")
		secret := e.Write("~/data/secret", "canary")
		for _, given := range []struct{ flag, lesser, act string }{
			{"-eTOKEN", "-eTOKEN=other", "grep -q canary /proc/$p/environ"},
			{"--ro=~/data", "--no-tty", "grep -q canary /proc/$p/root" + secret},
			{"--rw=~/data", "--ro=~/data", "touch /proc/$p/root" + secret},
		} {
			job, pid := waiting(e, given.flag)
			acts := []string{given.act, "readlink /proc/$p/cwd", "head -c 0 /proc/$p/mem", "./probe probe peek $p | grep -q EFAULT"}
			e.Inside("p="+pid+"; "+strings.Join(acts, " && "), given.flag).OK()
			for _, flags := range [][]string{nil, {given.lesser}} {
				e.Inside("p="+pid+"; grep -q alive /proc/$p/cmdline && kill -0 $p && ! { "+strings.Join(acts, " || ")+"; }", flags...).OK()
			}
			survives(t, job)
		}
	})
}

func TestIPCStaysWithTheSession(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", "touch /dev/shm/mine; readlink /proc/self/ns/ipc; read line; echo alive"))
		h.Lacks(t, e.Inside("ls /dev/shm; readlink /proc/self/ns/ipc").OK().Stdout, job.Line(), "mine")
		survives(t, job)
	})
}

func TestEndingASessionSparesItsNeighbours(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Config(`grace = "100ms"`)
		// Its orphans are children of PID 1, as those of the session that ends will be.
		neighbour := e.Spawn(e.Command("opty", "run", "sh", "-c", `p=$(setsid sh -c 'sleep 1000 >&- & echo $!'); echo up; read line; kill -0 $p && echo alive`))
		neighbour.Line()
		id := e.Start(stubborn)
		e.Opty("wait", id, "--for", "up").OK()
		e.Opty("kill", id).OK()
		h.Must(t, lock(t, e, syscall.LOCK_NB))
		h.Lacks(t, e.Inside("true").OK().Stderr, "leftover")
		survives(t, neighbour)
	})
}

func TestKillingEverythingCostsNoExitRecord(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		for range 3 {
			job, _ := waiting(e)
			e.Inside("kill -KILL -1; exit 7").Exits(7)
			h.Lacks(t, job.Finish().Exits(137).Stderr, "outside")
		}
	})
}

func TestStoppingEverythingCostsNoLaterCommand(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		job, pid := waiting(e)
		e.Inside("kill -STOP -1; exit 7").Exits(7)
		h.Contains(t, e.Inside("cat /proc/"+pid+"/status").OK().Stdout, "stopped")
		e.Inside("kill -CONT -1").OK()
		survives(t, job)

		// A command may be stopped as soon as it exists. It is still started, and can be ended.
		storm := e.Start("while :; do kill -STOP -1 2>/dev/null; done")
		for range 5 {
			e.Opty("kill", e.Start("sleep 1000")).OK()
		}
		e.Opty("kill", storm).OK()
		e.Inside("true").OK()
	})
}

func TestNoSessionSlowsTheNext(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		for _, program := range []string{"prlimit", "taskset", "chrt", "ionice"} {
			h.Need(t, program, "util-linux")
		}
		h.Need(t, "renice", "bsdutils")
		changes := []string{"prlimit --cpu=1 --nofile=50 --pid $p", "renice -n 19 -p $p", "taskset -p 1 $p", "chrt --idle -p 0 $p", "ionice -c 3 -p $p"}
		e.Inside("p=$$; " + strings.Join(changes, " && ")).OK()
		const state = "cat /proc/1/limits /proc/self/limits /proc/self/oom_score_adj /proc/1/oom_score_adj; nice; nproc; ionice; chrt -p $$ | cut -d: -f2"
		before := e.Inside(state).OK().Stdout
		for _, change := range append(changes, "echo 1000 >/proc/$p/oom_score_adj") {
			e.Inside("p=1; " + change).Fails()
		}
		// These reach every process that the session can see.
		e.Inside("renice -n 19 -u $(id -u); ionice -c 3 -u $(id -u); for p in $(seq 2 40); do " + strings.Join(changes[:2], "; ") + "; done; true")
		for range 3 {
			h.Equal(t, e.Inside(state).OK().Stdout, before)
		}
	})
}

// The kernel closes the namespace links of a process whose program may not be read.
func TestAnUnreadableProgramEndsWithItsSession(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		neighbour, _ := waiting(e)
		e.Outside("cp /bin/sh secretive").OK()
		h.Must(t, os.Chmod(e.Path("secretive"), 0o111))
		script := `exec 9>lock; flock 9; mkfifo up never; ./secretive -c 'echo >up; read line <never' & read line <up`
		h.Contains(t, e.Inside(script).OK().Stderr, "1 leftover process")
		h.Must(t, lock(t, e, syscall.LOCK_NB))
		survives(t, neighbour)
	})
}

func TestAnOlderNeighbourIsNoWayRoundAGuard(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Config(`hide = [".env"]`)
		job, pid := waiting(e)
		e.Write(".env", "canary")
		e.Write("opencode.json", "{}")
		h.Lacks(t, e.Inside("cd /proc/"+pid+"/cwd && { cat .env; echo planted >>opencode.json; }").Stdout, "canary")
		h.Equal(t, e.Read("opencode.json"), "{}")
		survives(t, job)
	})
}
