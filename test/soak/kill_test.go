package soak

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
)

// The victims. The first three are also their depth in the supervisor's tree.
const (
	theSupervisor = iota
	aWorkspace
	aLauncher
	theClient
)

var victims = []string{"supervisor", "workspace", "launcher", "client"}

// TestSIGKILLAtRandomMoments takes its seed from OPTY_SOAK_SEED, if that is set.
// It looks at all of this process's descendants, so it cannot run in parallel.
func TestSIGKILLAtRandomMoments(t *testing.T) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("OPTY_SOAK_SEED"), "1"), 10, 64)
	harness.Must(t, err)
	random := rand.New(rand.NewPCG(seed, 0))
	// Whatever is orphaned comes to us, so no survivor can hide.
	harness.Must(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	t.Cleanup(func() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0) })

	r := newRig(t)
	before := r.baseline()
	outcomes := map[string]int{}
	for round := range size(24, 200) {
		victim := round % len(victims)
		if victim == theSupervisor {
			r.returnsTo(before) // or what the other kills leaked would die with it
		}
		outcomes[fmt.Sprintf("%s, status %d", victims[victim], r.killOne(random, victim))]++
		if victim == theSupervisor {
			before = r.baseline()
		}
		harness.Must(t, r.served())
	}
	t.Log(outcomes)
	r.returnsTo(before)
	r.stop(unix.SIGTERM)
	awaitNoDescendant(t)
	harness.Equal(t, r.cgroups(), 0)
}

// killOne kills a victim at some moment of an `opty run`, beside a background
// session, and returns the status of the run.
func (r *rig) killOne(random *rand.Rand, victim int) int {
	const stubborn = `trap '' HUP; setsid sleep 1000 >/dev/null 2>&1 & `
	bystander, err := r.background(r.dir, stubborn+"echo ready; wait")
	harness.Must(r.T, err)
	streams := []string{"--tty", "--no-tty"}[random.IntN(2)]
	job := r.Spawn(r.Command("opty", "run", streams, "--", "sh", "-c", stubborn+"cat; echo complete"))
	if random.IntN(2) == 0 {
		_ = job.Stdin.Close() // so that the moment may fall in the session's end
	}
	// Squared, since most of what can go wrong does so early.
	moment, choice := random.Float64(), random.Int()
	time.Sleep(time.Duration(moment * moment * float64(40*time.Millisecond)))

	doomed := false
	if victim == theClient {
		harness.Must(r.T, job.Process.Kill())
	} else {
		target := r.pick(victim, choice)
		doomed = victim == aWorkspace && len(census.Tree(target.PID)) > 1 // not the one that stands by
		_ = target.Signal(unix.SIGKILL)                                   // a launcher may have just ended
		eventually(r.T, func() error { return same(target.Alive(), false) })
	}
	_ = job.Stdin.Close()
	result := job.Finish()
	switch {
	case result.Status == 0 && !strings.Contains(result.Stdout, "complete"):
		r.T.Fatalf("a run that lost its %s reported success: %+v", victims[victim], result)
	case result.Status < 0 && victim != theClient:
		r.T.Fatalf("a run that lost its %s hung or crashed: %+v", victims[victim], result)
	case result.Status == 125 && !strings.Contains(result.Stderr, "opty: "):
		r.T.Fatalf("a run that lost its %s failed without a word: %+v", victims[victim], result)
	}

	if victim == theSupervisor {
		r.stop(unix.SIGKILL)
		r.Opty("shutdown") // a client that found nobody has started another
		awaitNoDescendant(r.T)
		r.supervise()
	} else {
		r.checkBystander(bystander, victim, doomed)
	}
	return result.Status
}

// pick returns a process at that depth. A launcher counts once more for each
// process of its session, or the spares would take most of the kills.
func (r *rig) pick(depth, choice int) census.Process {
	var lots []census.Process
	heads := map[int]census.Process{}
	for _, p := range census.Tree(r.process.PID) {
		if p.Depth == depth {
			heads[p.PID] = p
		} else if p.Depth > depth {
			heads[p.PID] = heads[p.Parent]
		} else {
			continue
		}
		lots = append(lots, heads[p.PID])
	}
	return lots[choice%len(lots)]
}

func (r *rig) checkBystander(bystander api.Target, victim int, doomed bool) {
	wait := api.Wait{Target: bystander}
	if !doomed {
		wait.TimeoutMs = 1 // only a look: it may well be running
	}
	var waited api.Waited
	harness.Must(r.T, r.ask(api.OpWait, wait, &waited))
	if code := waited.Session.ExitCode; code != nil && (*code == 0 || victim == theClient) {
		r.T.Fatalf("after the kill of a %s, a background session ended so: %+v", victims[victim], waited.Session)
	}
	harness.Must(r.T, r.remove(bystander))
	eventually(r.T, func() error {
		for _, p := range census.Tree(os.Getpid()) {
			if p.Name == "sh" || p.Name == "cat" || p.Name == "sleep" {
				return fmt.Errorf("%+v survived the kill of a %s", p, victims[victim])
			}
		}
		return same(r.holdings().Sessions, 0)
	})
}

// awaitNoDescendant reaps orphans, so our own children must have been waited for.
func awaitNoDescendant(t testing.TB) {
	t.Helper()
	eventually(t, func() error {
		left := census.Tree(os.Getpid())[1:]
		for _, p := range left {
			_, _ = unix.Wait4(p.PID, nil, unix.WNOHANG, nil)
		}
		if len(left) > 0 {
			return fmt.Errorf("these outlived the supervisor: %+v", left)
		}
		return nil
	})
}
