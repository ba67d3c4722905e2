package keeper

import (
	"bytes"
	"hash/maphash"
	"os"
	"slices"
	"sync/atomic"
	"time"
)

// The kernel does not say who changed a file. But a session in which no thread has run
// cannot have. So each is sampled: soon after its start, then regularly while it is active,
// and seldom once it has rested. Output on its terminal ends such a rest.
const (
	firstInterval = 2 * time.Millisecond
	// awaitedInterval comes first for a command that a client waits for, which may be over by then.
	awaitedInterval = 10 * time.Millisecond
	activeInterval  = 128 * time.Millisecond
	// pipesInterval is the rest of a session whose output we do not see.
	pipesInterval, terminalInterval = 4 * time.Second, time.Minute
	// maxThreads bounds a sample. A session with more never counts as idle.
	maxThreads = 256
)

// A fingerprint changes whenever a thread runs. It is 0 while one is running.
type fingerprint uint64

func (f fingerprint) equal(other fingerprint) bool { return f != 0 && f == other }

var seed = maphash.MakeSeed()

// sample takes the directories under /proc of a session's processes.
func sample(processes []string) fingerprint {
	var hash maphash.Hash
	hash.SetSeed(seed)
	threads := 0
	for _, process := range slices.Sorted(slices.Values(processes)) {
		tasks, _ := os.ReadDir(process + "/task")
		if threads += len(tasks); len(tasks) == 0 || threads > maxThreads {
			return 0
		}
		for _, task := range tasks {
			status, _ := os.ReadFile(process + "/task/" + task.Name() + "/status")
			_, state, _ := bytes.Cut(status, []byte("\nState:\t"))
			_, switches, counted := bytes.Cut(state, []byte("\nvoluntary_ctxt_switches:"))
			if !counted || state[0] == 'R' || state[0] == 'D' {
				return 0
			}
			_, _ = hash.WriteString(task.Name())
			_, _ = hash.Write(switches)
		}
	}
	if threads == 0 {
		return 0
	}
	return fingerprint(hash.Sum64())
}

// An activity is what is known of when a session has run.
type activity struct {
	// baseline is a sample before which all changes have been judged, at the time judged.
	baseline fingerprint
	judged   int64
	// The next sample is due after interval, which is rest once the session has rested.
	due            time.Time
	interval, rest time.Duration
	// resting is cleared by output.
	resting atomic.Bool
}

// isDue also notices that a rest has been ended.
func (a *activity) isDue(now time.Time) bool {
	if a.interval == a.rest && !a.resting.Load() {
		a.interval, a.due = firstInterval, now
	}
	return !now.Before(a.due)
}

// advance takes a sample from the time at. It becomes the baseline if all before it has been judged.
func (a *activity) advance(sample fingerprint, at int64, isJudged bool) {
	if sample.equal(a.baseline) && a.interval >= activeInterval {
		a.interval = a.rest
	} else {
		a.interval = min(2*a.interval, activeInterval)
	}
	a.resting.Store(a.interval == a.rest)
	if a.due = time.Now().Add(a.interval); isJudged {
		a.baseline, a.judged = sample, at
	}
}

// Stir says that the session has written to its terminal. It does not wait.
func (w *Ward) Stir() {
	if w.activity.resting.Load() && w.activity.resting.Swap(false) {
		w.keeper.wake()
	}
}
