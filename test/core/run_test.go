package core

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
)

func TestArgumentsArriveUnchanged(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		// Beyond every limit of Start, but within those of execve.
		args := slices.Concat([]string{"a'b; $(id)\n", "\xff\x01", strings.Repeat("x", 100_000)}, slices.Repeat([]string{"many"}, 5000), []string{""})
		got := e.Opty(append([]string{"run", "--", "printf", `%s\0`}, args...)...).OK().Stdout
		h.Equal(t, got == strings.Join(args, "\x00")+"\x00", true)
	})
}

func TestPipesCarryAnyBytes(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		data := make([]byte, 5<<20)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		cmd := e.Command("opty", "run", "cat")
		cmd.Stdin = bytes.NewReader(data)
		h.Equal(t, e.Exec(cmd).OK().Stdout == string(data), true)

		e.Write("data", string(data))
		e.Outside("opty run cat < data > copy && cmp data copy && opty run cat data >> copy && cat data data | cmp - copy").OK()
	})
}

func TestNoOutputIsLostAtExit(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		want := e.Outside("seq 20000").Stdout
		for range 10 {
			h.Equal(t, e.Opty("run", "seq", "20000").OK().Stdout == want, true)
			h.Equal(t, e.Opty("run", "--tty", "seq", "20000").OK().Stdout == strings.ReplaceAll(want, "\n", "\r\n"), true)
		}
	})
}

func TestSignalsAreForwarded(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		for name, signal := range map[string]syscall.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1} {
			job := e.Spawn(e.Command("opty", "run", "sh", "-c", "trap 'echo caught; exit 3' "+name+"; echo up; while :; do sleep 1000 & wait; done"))
			h.Equal(t, job.Line(), "up")
			h.Must(t, job.Process.Signal(signal))
			h.Equal(t, job.Finish().Exits(3).Stdout, "caught\n")
		}
	})
}

func TestOrphansAreReaped(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		// The orphan's status is not the command's, and a zombie would keep its entry.
		result := e.Inside(`orphan=$(sh -c '(exit 9) & echo $!'); while [ -e /proc/$orphan ]; do :; done; exit 4`).Exits(4)
		h.Lacks(t, result.Stderr, "leftover")
	})
}

func TestManyFirstCallersShareOneSupervisor(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		var jobs []*h.Job
		for range 12 {
			jobs = append(jobs, e.Spawn(e.Command("opty", "run", "echo", "ok")))
		}
		for _, job := range jobs {
			h.Equal(t, job.Finish().OK().Stdout, "ok\n")
		}
		e.Opty("shutdown").OK()
		h.Equal(t, strings.Count(e.Log(), `"msg":"listening"`), 1)
		h.Equal(t, strings.Count(e.Log(), `"msg":"stopped"`), 1)
		_, err := os.Stat(e.Socket)
		h.Equal(t, os.IsNotExist(err), true)
		e.Opty("shutdown").OK()
	})
}

func TestASupervisorKeepsNothingOfItsFirstCaller(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Vars = append(e.Vars, "API_TOKEN=canary-value")
	e.Outside("opty run true 7< " + e.Write("~/canary", "")).OK()
	proc := "/proc/" + supervisorPID(t, e)
	seen := e.Outside("cat " + proc + "/environ; ls -l " + proc + "/fd " + proc + "/cwd").Stdout
	h.Contains(t, seen, "HOME=", "cwd -> /\n", " 0 -> /dev/null", " 1 -> /dev/null", " 2 -> /dev/null")
	h.Lacks(t, seen, "canary")
}

func TestTheCommandIsBornInItsOwnCgroup(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.New(t)
	// Only the shell is in it: PID 1 is outside, and 0::/ is the session's own.
	e.Inside(`read -r first < /sys/fs/cgroup/cgroup.procs && [ "$first" = $$ ] && ! grep -qx 1 /sys/fs/cgroup/cgroup.procs && grep -qx 0::/ /proc/self/cgroup`).OK()
	h.Contains(t, e.Inside("cat /proc/1/cgroup").OK().Stdout, "0::/..")
}

// An ordinary user who is started by root has no cgroup to write, on any host.
func TestLimitsThatCannotBeEnforced(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.NewAs(t, h.Ordinary)
	for _, flag := range []string{"--memory=512M", "--pids=10", "--cpus=1"} {
		h.Contains(t, e.Inside("touch ran", flag).Exits(125).Stderr, "cannot be enforced", "not delegated", "opty setup service")
	}
	e.Outside("test ! -e ran").OK()
	h.Contains(t, e.Inside("true").OK().Stderr, "no memory or pids limit")
	h.Equal(t, e.Inside("true").OK().Stderr, "")
	id := e.Start("true")
	e.Opty("wait", id).OK()
	h.Contains(t, strings.Join(strings.Fields(e.Opty("ls", "--json").Stdout), ""), `"cgroup":false,"unenforced":["memory","pids"]`)

	e.Config(`memory = "1G"`)
	h.Contains(t, e.Inside("true").Exits(125).Stderr, "cannot be enforced")
}

func TestSystemSecretsAreHidden(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.New(t)
	// In a mount namespace of the test's own, with canaries in place of a corner of /etc.
	const script = `mount -t tmpfs tmpfs /etc/default && cd /etc/default && echo open > public && (umask 077; echo secret > key) && cat key && cd - >/dev/null &&
		opty run cat /etc/default/public /etc/default/key && cp -p /etc/default/key /etc/default/late &&
		opty run --private sleep 1.1 && opty run --private cat /etc/default/late; opty shutdown` // a second is what the docs promise
	h.Equal(t, e.Exec(e.Command("unshare", "--mount", "sh", "-c", script)).OK().Stdout, "secret\nopen\n")
}

func TestALaterCallerIsNotBoundByTheFirst(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		const look = "nproc; ulimit -S -n; ulimit -S -t"
		h.Contains(t, e.Outside("ulimit -t 100; opty run true").Exits(125).Stderr, "ulimit -t")
		e.Outside("ulimit -S -n 200; ulimit -S -t 100; taskset -c 0 opty run true").OK()
		h.Equal(t, e.Inside(look).OK().Stdout, e.Outside(look).OK().Stdout)
	})
}

func TestANewMountIsSeen(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	for _, propagation := range []string{"private", "shared"} {
		e := h.New(t)
		script := `mount --make-r` + propagation + ` / && mkdir data && opty run true && mount -t tmpfs tmpfs data && echo mounted > data/file &&
			opty run cat data/file; opty shutdown`
		h.Equal(t, e.Exec(e.Command("unshare", "--mount", "--propagation", "private", "sh", "-c", script)).OK().Stdout, "mounted\n")
	}
}

func TestANewProjectSeesAMountOverACache(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.New(t)
	e.Write("~/.m2/repository/covered", "")
	const script = `opty policy >/dev/null && mount -t tmpfs tmpfs ~/.m2/repository && touch ~/.m2/repository/mounted &&
		opty run ls ~/.m2/repository; opty shutdown`
	h.Equal(t, e.Exec(e.Command("unshare", "--mount", "--propagation", "private", "sh", "-c", script)).OK().Stdout, "mounted\n")
}

func TestASocketInTheProjectStays(t *testing.T) {
	h.EachUser(t, func(_ *testing.T, e *h.Env) {
		e.Vars = append(e.Vars, "OPTY_SOCKET="+e.Project+"/in.sock")
		e.Inside("! rm in.sock && ! rm in.sock.lock").OK()
	})
}

func TestAStopFromElsewhereIsSaid(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", "trap 'exit 0' TERM; echo up; read line"))
		h.Equal(t, job.Line(), "up")
		e.Opty("shutdown").OK()
		h.Contains(t, job.Finish().Stderr, "opty: stopped, because the supervisor is shutting down")
	})
}

func TestASignalGetsThroughWhateverIsStuck(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		unread := e.Spawn(e.Command("opty", "run", "--tty", "sh", "-c", "stty raw -echo; echo up; exec sleep 1000"))
		h.Equal(t, unread.Line(), "up")
		_, _ = unread.Stdin.Write(make([]byte, 200_000)) // more than the terminal and the supervisor hold
		h.Must(t, unread.Process.Signal(syscall.SIGTERM))
		unread.Finish().Exits(143)

		for _, mode := range []string{"--tty", "--no-tty"} {
			stalled := e.Spawn(e.Command("opty", "run", mode, "sh", "-c", "trap '' TERM; yes"))
			h.Equal(t, stalled.Line(), "y")
			h.Must(t, stalled.Process.Signal(syscall.SIGTERM))
			_ = stalled.Wait()
			h.Equal(t, stalled.ProcessState.ExitCode(), 143)
		}
	})
}

func TestUsageIsListedOnAnyHost(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		// It holds 8 MB, and spins until the kernel has counted two ticks of its time.
		id := e.Start(`big=$(head -c 8000000 /dev/zero | tr '\0' x)
			until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ user system _ < /proc/$$/stat; [ $((user + system)) -ge 2 ]; do :; done; echo up; read line`)
		e.Opty("wait", id, "--for", "up").OK()
		var sessions []api.Session
		h.Must(t, json.Unmarshal([]byte(e.Opty("ls", "--json").OK().Stdout), &sessions))
		h.Equal(t, [2]bool{*sessions[0].CPUMs >= 20, *sessions[0].MemoryBytes >= 8e6}, [2]bool{true, true})
	})
}
