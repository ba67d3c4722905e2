package soak

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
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
	p := r.projects(1)[0]
	// A kill comes at a random share of the time that the same work took without one.
	took := map[string]time.Duration{aRun: 40 * time.Millisecond}
	names := slices.Sorted(maps.Keys(chores))
	for _, name := range names {
		c, err := p.prepare(name)
		harness.Must(t, err)
		began := time.Now()
		harness.Must(t, c.work(&user{project: p}))
		took[name] = time.Since(began)
		harness.Must(t, c.settle())
	}
	// Their number has no factor in common with that of the victims, so each meets each.
	names = append(names, aRun, aRun)

	before := r.baseline()
	outcomes := map[string]int{}
	for round := range size(len(names)*len(victims), 1000) {
		victim, name := round%len(victims), names[round%len(names)]
		if victim == theSupervisor {
			r.returnsTo(before) // or what the other kills leaked would die with it
		}
		interrupted, err := p.killOne(random, victim, name, took[name])
		if err != nil {
			t.Fatalf("round %d, in which %q lost its %s: %v", round, name, victims[victim], err)
		}
		if interrupted {
			outcomes[name+" by "+victims[victim]]++
		}
		if victim == theSupervisor {
			before = r.baseline()
		}
	}
	t.Log("interrupted:", outcomes)
	p.isWhole()
	r.returnsTo(before)
	r.stop(unix.SIGTERM)
	awaitNoneBut(t, 0)
	harness.Equal(t, r.cgroups(), 0)
}

// aRun names the work of stubbornRun, beside the chores.
const aRun = "run"

// stubbornRun returns an `opty run` that leaves a process. If it waits, it does so until release is called.
func (p *project) stubbornRun(tty, waits bool) (c chore, release func(), err error) {
	input, end, err := os.Pipe()
	if release = func() { _ = end.Close() }; !waits {
		release() // so that the moment may fall in the session's end
	}
	c.work = func(u *user) error {
		u.input = input
		streams := map[bool]string{true: "--tty", false: "--no-tty"}[tty]
		output, err := u.opty("run", streams, "--", "sh", "-c", `trap '' HUP; setsid sleep 1000 >/dev/null 2>&1 & cat; echo complete`)
		return cmp.Or(err, same(strings.Contains(output, "complete"), true))
	}
	c.settle = input.Close
	return c, release, err
}

// killOne kills a victim at some moment of a chore, beside a background session.
func (p *project) killOne(random *rand.Rand, victim int, name string, takes time.Duration) (interrupted bool, err error) {
	var c chore
	moment, choice, release := random.Float64(), random.Int(), func() {}
	if name == aRun {
		moment *= moment // most of what can go wrong does so early
		c, release, err = p.stubbornRun(random.IntN(2) == 0, random.IntN(2) == 0)
	} else {
		c, err = p.prepare(name)
	}
	harness.Must(p.T, err)
	bystander, err := p.neighbour(p.dir)
	harness.Must(p.T, err)
	u, ended := &user{project: p}, make(chan error, 1)
	go func() { ended <- c.work(u) }()
	time.Sleep(time.Duration(moment * float64(takes)))

	doomed := false
	if victim == theClient {
		u.kill()
	} else {
		var target census.Process
		target, doomed = p.pick(victim, choice)
		_ = target.Signal(unix.SIGKILL) // it may have just ended
		eventually(p.T, func() error { return same(target.Alive(), false) })
	}
	release()
	err = <-ended
	// What the work found wrong stays an error. A failure must not be a hang, a crash or silent.
	f, interrupted := errors.AsType[failure](err)
	if err != nil && (!interrupted || f.status < 0 && victim != theClient || f.status == 125 && !strings.Contains(f.stderr, "opty: ") || strings.Contains(f.stderr, "goroutine ")) {
		return interrupted, err
	}

	if victim == theSupervisor {
		p.stop(unix.SIGKILL)
		p.Opty("shutdown") // a client that found nobody has started another
		awaitNoneBut(p.T, 0)
		p.supervise()
	} else if err := p.checkBystander(bystander, doomed); err != nil {
		return interrupted, err
	}
	return interrupted, cmp.Or(c.settle(), p.served())
}

// pick returns a process at that depth, where the broker's ssh and credential helpers are too. It
// counts once more for each descendant, or the spares would take most of the kills. The neighbour
// is doomed by the end of an ancestor, or of PID 1 of its namespace, which is beside its launcher.
func (r *rig) pick(depth, choice int) (target census.Process, dooms bool) {
	var lots []census.Process
	var neighbour census.Process
	all, heads := map[int]census.Process{}, map[int]census.Process{}
	for _, p := range census.Tree(r.process.PID) {
		if all[p.PID] = p; p.Name == neighbourName {
			neighbour = p
		}
		if p.Depth == depth {
			heads[p.PID] = p
		} else if p.Depth > depth {
			heads[p.PID] = heads[p.Parent]
		} else {
			continue
		}
		lots = append(lots, heads[p.PID])
	}
	target = lots[choice%len(lots)]
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", target.PID))
	isItsInit := depth == aLauncher && firstInNamespace.Match(status) && target.Parent == all[neighbour.Parent].Parent
	return target, heads[neighbour.PID] == target || isItsInit
}

var firstInNamespace = regexp.MustCompile(`\nNSpid:.*\t1\n`)

// checkBystander expects it to run on, unless the kill has doomed it.
func (p *project) checkBystander(bystander neighbour, doomed bool) error {
	if doomed {
		var waited api.Waited
		harness.Must(p.T, p.ask(api.OpWait, api.Wait{Target: bystander.Target}, &waited))
		if code := waited.Session.ExitCode; code != nil && *code == 0 {
			return fmt.Errorf("a background session that was killed ended so: %+v", waited.Session)
		}
	} else if err := bystander.answers(p.rig, p.dir); err != nil {
		return err
	}
	harness.Must(p.T, p.remove(bystander.Target))
	eventually(p.T, func() error { return same(p.holdings().Sessions, 0) })
	awaitNoneBut(p.T, p.process.PID)
	return nil
}

// awaitNoneBut waits until we have no descendant but a supervisor, or 0 for none, and the processes
// of opty's own beneath it. It reaps orphans, so our own children must have been waited for.
func awaitNoneBut(t testing.TB, supervisor int) {
	t.Helper()
	eventually(t, func() error {
		var left []census.Process
		spared := map[int]bool{}
		for _, p := range census.Tree(os.Getpid())[1:] {
			program, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", p.PID))
			spared[p.PID] = p.PID == supervisor || spared[p.Parent] && strings.HasPrefix(string(program), "opencode-pty-")
			if !spared[p.PID] {
				left = append(left, p)
				_, _ = unix.Wait4(p.PID, nil, unix.WNOHANG, nil)
			}
		}
		if len(left) > 0 {
			return fmt.Errorf("these are left: %+v", left)
		}
		return nil
	})
}
