//go:build guest

package inside

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

// storm forks without end, and its main process exits 7 once a fork has been refused.
// A shell that gives up stays as sleep, or the storm could collapse by itself.
const storm = `exec bash -c 'trap "" TERM
(f() { trap "exec sleep 1000" EXIT; f & f & wait; }; f) 2>/dev/null &
until read -r _ refused </sys/fs/cgroup/pids.events; ((refused)); do :; done
read -r tasks </sys/fs/cgroup/pids.current; ((tasks <= 31)) && exit 7'`

const spinUntilThrottled = `exec bash -c 'cat /sys/fs/cgroup/cpu.max
until [[ $(</sys/fs/cgroup/cpu.stat) =~ nr_throttled\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 3)); do :; done'`

// finish runs a script in the background to its end.
func finish(e *harness.Env, status int, script string, flags ...string) api.Session {
	e.T.Helper()
	id := e.Start(script, append(flags, "--timeout", "60s")...)
	e.Opty("wait", id).Exits(status)
	return describe(e, id)
}

// checkLimits holds for whichever supervisor serves the tester, under the cgroup top.
func checkLimits(t *testing.T, top string) {
	neighbour := asTester(t).Start(`read word; echo "still $word"`)

	t.Run("doctor", func(t *testing.T) {
		harness.Contains(t, asTester(t).Opty("doctor", "--json").OK().Stdout, `"verdict": "bounded"`)
	})
	t.Run("a memory hog ends its whole session", func(t *testing.T) {
		exit := finish(asTester(t), 137, "tail /dev/zero; sleep 1000", "--memory", "24M").Exit
		harness.Equal(t, exit.Result, wire.ResultOOMKill)
		harness.Contains(t, strings.Join(exit.Notices, "\n"), "memory limit of 24M")
		if peak := *exit.PeakMemoryBytes >> 20; peak < 20 || peak > 25 || *exit.CPUMs == 0 {
			t.Fatalf("reported %d MiB and %d ms", peak, *exit.CPUMs)
		}
	})
	t.Run("shared memory counts", func(t *testing.T) {
		harness.Contains(t, asTester(t).Inside("cat /dev/zero >/dev/shm/fill", "--memory", "16M").Exits(137).Stderr, "memory limit of 16M")
	})
	t.Run("a fork storm keeps its true result", func(t *testing.T) {
		exit := finish(asTester(t), 7, storm, "--pids", "30").Exit
		harness.Equal(t, exit.Result, wire.ResultExitCode)
		harness.Contains(t, strings.Join(exit.Notices, "\n"), "limit of 30 tasks")
		harness.Lacks(t, strings.Join(exit.Notices, "\n"), "all sessions together")
		if exit.Leftovers < 20 {
			t.Fatalf("only %d leftovers were counted", exit.Leftovers)
		}
		_, pids := beneath(top)
		for _, pid := range pids {
			cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
			harness.Lacks(t, string(cmdline), "bash\x00", "sleep\x00")
		}
	})
	t.Run("one task is enough", func(t *testing.T) {
		harness.Equal(t, asTester(t).Inside("echo alone", "--pids", "1").OK().Stdout, "alone\n")
	})
	t.Run("half a processor throttles", func(t *testing.T) {
		harness.Equal(t, asTester(t).Inside(spinUntilThrottled, "--cpus", "0.5", "--timeout", "60s").OK().Stdout, "50000 100000\n")
	})

	e := asTester(t)
	e.Opty("send", neighbour, `here\n`).OK()
	e.Opty("wait", neighbour, "--for", "still here").OK()
}

// checkSharedTaskLimit matters on both kernels, which count a refused fork in different cgroups.
func checkSharedTaskLimit(t *testing.T, top string) {
	e := asTester(t)
	sessions, _ := filepath.Glob(top + "/opty-*/sessions/pids.max")
	harness.Equal(t, len(sessions), 1)
	restore := set(t, sessions[0], "12")
	// The shell gives up at the first fork that fails.
	notices := e.Inside("for i in $(seq 20); do sleep 1000 & done", "--pids", "100").Exits(2).Stderr
	harness.Contains(t, notices, "task limit for all sessions together")
	harness.Lacks(t, notices, "--pids")
	restore()
	harness.Lacks(t, e.Inside("true", "--pids", "100").OK().Stderr, "task limit")
}

// checkKill kills a supervisor with busy sessions. restart returns once the next one listens.
func checkKill(t *testing.T, top string, supervisor int, restart func()) {
	e := asTester(t)
	for range 2 {
		e.Opty("wait", e.Start(`trap "" TERM HUP; setsid sleep 1000 & echo busy; while :; do sleep 1; done`), "--for", "busy").OK()
	}
	before, pids := beneath(top)
	if len(before) < 2 || len(pids) < 8 {
		t.Fatalf("found only %v and %v", before, pids)
	}
	allEnded := watch(t, pids)
	harness.Must(t, unix.Kill(supervisor, unix.SIGKILL))
	allEnded()
	restart()
	after, _ := beneath(top)
	harness.Equal(t, strings.Join(after, " "), "")
	harness.Equal(t, e.Inside("cat /sys/fs/cgroup/pids.max", "--pids", "9").OK().Stdout, "9\n")
}
