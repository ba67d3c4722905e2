package recorder

import (
	"slices"
	"time"

	"opencode-pty-supervisor/internal/project/history"
)

const (
	// quietSpell without an event closes an entry, if all the commands that run are long.
	quietSpell = 500 * time.Millisecond
	// longAfter is when a command that a client waits for counts as long. It also closes an entry
	// of a shell beside which something never stops writing.
	longAfter = 10 * time.Second
	// pollInterval stands in for events where there are none.
	pollInterval = 2 * time.Second
	// Checkpoints that nobody waits for take a tenth of a processor at most.
	quietLeisure = 10
)

// quietAt returns when the next entry is to be closed, or false if none is. Forced says that the
// tree will not be quiet by then. It needs mu.
func (r *recorder) quietAt() (at time.Time, forced, ok bool) {
	hasShell := false
	for _, run := range r.active {
		at, hasShell, ok = latest(at, run.longAt), hasShell || run.isShell, true
	}
	switch quiet := r.last.Add(quietSpell); {
	case !ok || r.closed:
		return at, false, false
	case r.first.IsZero():
		return latest(at, r.rested.Add(pollInterval)), false, r.isPolling
	case hasShell && r.first.Add(longAfter).Before(quiet):
		return latest(at, r.rested, r.first.Add(longAfter)), true, true
	default:
		return latest(at, r.rested, quiet), false, true
	}
}

func latest(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }

// scheduleQuiet needs mu.
func (r *recorder) scheduleQuiet() {
	if at, _, ok := r.quietAt(); ok {
		r.quietTimer.Reset(time.Until(at))
	}
}

func (r *recorder) tick() {
	if r.lock(r.ctx) != nil {
		return
	}
	defer r.unlock()
	r.flush()
	r.mu.Lock()
	at, forced, ok := r.quietAt()
	isDue := ok && !time.Now().Before(at)
	if !isDue {
		r.scheduleQuiet()
	}
	r.mu.Unlock()
	if isDue {
		_ = r.checkpoint(func(request *history.Request) { // a failure becomes a notice
			if !forced {
				request.Calm = quietSpell
			}
		})
	}
}
