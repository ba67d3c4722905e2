package recorder

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/history"
	"opencode-pty-supervisor/internal/workspace/watch"
)

const (
	// A failing checkpoint that takes longer than slowFailure gets a tenth of the time at most.
	slowFailure, failureLeisure = 100 * time.Millisecond, 10
	// manyNames in one checkpoint leave memory that is worth giving back.
	manyNames = 2000
	maxUntold = 3
)

// A recorder makes the checkpoints of one project, whatever the profile.
type recorder struct {
	*Registry
	project string
	// dirs is nil if nothing can be watched.
	dirs   *watch.Dirs
	gitDir atomic.Pointer[string]
	// quietTimer calls tick.
	quietTimer *time.Timer

	// These are under the registry's lock.
	users     int
	idleSince time.Time
	idleTimer *time.Timer

	// turn is a lock that one can stop waiting for. It guards the fields below.
	turn  chan struct{}
	store *history.Store
	// polled has the directories that give no events, and remote the devices that never do.
	polled map[string]bool
	remote map[uint64]bool
	// failure is that of the last checkpoint. No other is tried before resume.
	failure error
	resume  time.Time

	// mu guards the rest, and is held only for a moment.
	mu sync.Mutex
	changes
	closed bool
	// policy is the latest that was given, and epoch that of the host's mounts at the last checkpoint.
	policy *policy.Policy
	epoch  int
	// budget is that of the latest command. A request has no profile, and so must not change it.
	budget int64
	// currentAt is when the last checkpoint was last known to be current, as a file's ctime.
	currentAt int64
	// unsettled says that a checkpoint may find a change though no event has come, and isPolling
	// that this is for want of watches.
	unsettled, isPolling bool
	// mixed says that a checkpoint has been missed, so that the next entry is not only its commands'.
	mixed bool
	// active are running. Ended have no checkpoint after them yet.
	active, ended []*Run
	marker        *history.Marker
	// begun counts checkpoints, and served is the last that succeeded. Progress is set while one is being made.
	begun, served int
	progress      *history.Progress
	// untold are notices for whichever command next starts or ends.
	untold []string
	// rested is when quiet may next cause one.
	rested time.Time
}

func newRecorder(g *Registry, project string) *recorder {
	r := &recorder{Registry: g, project: project, turn: make(chan struct{}, 1), store: g.History.Open(project), polled: map[string]bool{}, remote: map[uint64]bool{}}
	r.full = true
	r.gitDir.Store(new(""))
	r.quietTimer = time.AfterFunc(time.Hour, r.tick)
	if r.quietTimer.Stop(); g.watcher != nil {
		r.dirs = g.watcher.NewOptionalDirs(r.report, func() { r.report("", true) })
	}
	return r
}

func (r *recorder) lock(ctx context.Context) error {
	select {
	case r.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (r *recorder) unlock() { <-r.turn }

func (r *recorder) close() {
	r.mu.Lock()
	r.closed = true
	r.quietTimer.Stop()
	r.mu.Unlock()
	_ = r.lock(context.Background())
	defer r.unlock()
	if r.dirs != nil {
		r.dirs.Close()
	}
	if r.store.Close(); r.marker != nil {
		r.marker.Close()
	}
}

// adopt takes the settings of a newer policy, which may be nil. It needs mu.
func (r *recorder) adopt(p *policy.Policy) {
	old := r.policy
	if p == nil || p == old {
		return
	}
	if old == nil || old.ProjectID != p.ProjectID || old.GitDir != p.GitDir || old.Ignore.Content != p.Ignore.Content {
		r.full = true
	}
	r.policy = p
	r.gitDir.Store(&p.GitDir)
}

// isCurrent reports whether the last checkpoint is the project as it is now. It needs mu, after a flush.
func (r *recorder) isCurrent() bool {
	if epoch := r.Mounts.Epoch(); epoch != r.epoch || r.marker == nil || !r.marker.Exists() {
		r.epoch, r.full = epoch, true
	}
	return !r.any() && !r.unsettled && r.progress == nil
}

// updateMarker needs mu.
func (r *recorder) updateMarker() {
	if r.marker != nil {
		r.marker.Set(recordsOf(slices.Concat(r.ended, r.active[:min(len(r.active), history.MaxRuns)])))
	}
}

func recordsOf(runs []*Run) (records []history.Run) {
	for _, run := range runs {
		records = append(records, run.record)
	}
	return records
}

// checkpoint makes one, unless nothing has changed. It needs the turn. Adjust, unless nil, completes the request.
func (r *recorder) checkpoint(adjust func(*history.Request)) error {
	if time.Now().Before(r.resume) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.fail(r.failure, slices.Concat(r.ended, r.active))
		return r.failure
	}
	began, markerErr, flushed := time.Now(), r.checkMarker(), policy.FileTime()
	r.flush()
	r.mu.Lock()
	r.begun++
	if r.isCurrent() {
		defer r.mu.Unlock()
		r.served, r.ended, r.currentAt = r.begun, nil, flushed
		r.updateMarker()
		return nil
	}
	taken, runs, ended := r.changes, slices.Concat(r.ended, r.active), len(r.ended)
	request := r.request(runs)
	request.Full, request.Held, request.Dirty, request.Quiet = taken.full, taken.held, r.polled, ended == 0 || r.mixed
	maps.Copy(request.Dirty, taken.dirty)
	r.changes, r.polled, r.progress = changes{}, map[string]bool{}, request.Progress
	r.mu.Unlock()

	if adjust != nil {
		adjust(&request)
	}
	var result history.Result
	err := markerErr
	if err == nil {
		result, err = r.store.Checkpoint(r.ctx, request)
	}
	if request.Progress.Found.Load() > manyNames && r.Spent != nil {
		defer r.Spent()
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	defer r.scheduleQuiet()
	r.progress, r.rested = nil, time.Now().Add(time.Since(began)*quietLeisure)
	switch {
	case errors.Is(err, history.ErrBusy):
		r.putBack(taken, request.Dirty)
	case err != nil:
		if r.putBack(taken, request.Dirty); time.Since(began) > slowFailure {
			r.resume = time.Now().Add(time.Since(began) * failureLeisure)
		}
		r.fail(err, runs)
	default:
		r.served, r.ended, r.failure, r.isPolling = r.begun, r.ended[ended:], nil, len(r.polled) > 0
		r.unsettled, r.mixed = result.Unsettled || r.isPolling, request.Progress.IsOvertaken()
		r.currentAt = flushed
		r.tell(runs, result)
		r.updateMarker()
	}
	return err
}

// request needs mu.
func (r *recorder) request(runs []*Run) history.Request {
	return history.Request{Policy: r.policy, Space: r.budget, Since: r.currentAt, Watch: r.watch, Runs: recordsOf(runs), CanWrite: r.canWrite(runs), Progress: &history.Progress{}}
}

// checkMarker makes the marker, again if the store has been removed. It needs the turn.
func (r *recorder) checkMarker() error {
	if r.marker != nil && r.marker.Exists() {
		return nil
	}
	marker, err := r.store.NewMarker()
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.marker != nil {
		r.marker.Close()
	}
	r.marker, r.full = marker, true
	r.updateMarker()
	return nil
}

// The methods below need mu.

// putBack keeps for the next checkpoint what this one has not dealt with.
func (r *recorder) putBack(taken changes, dirty map[string]bool) {
	for path, hadEvent := range dirty {
		if hadEvent {
			r.add(path)
		} else {
			r.polled[path] = false
		}
	}
	r.full, r.held, r.last, r.unsettled = r.full || taken.full, r.held || taken.held, time.Now(), true
	if r.first = taken.first; r.first.IsZero() {
		r.first = r.last
	}
}

// fail logs a failure once. It is kept for the next command that has yet to hear of it.
func (r *recorder) fail(err error, runs []*Run) {
	if r.failure == nil || r.failure.Error() != err.Error() {
		r.Log.Error("a checkpoint failed", "project", printable.Text(r.project), "reason", printable.Text(err.Error()))
		r.untold = append(r.untold, "the history is not being kept, so `opty undo` may not work for commands from now on: "+err.Error())
	}
	r.failure, r.mixed = err, r.mixed || len(runs) > 0
	r.ended = r.ended[max(len(r.ended)-history.MaxRuns, 0):]
}

// tell passes a checkpoint's result on to its commands.
func (r *recorder) tell(runs []*Run, result history.Result) {
	for _, run := range runs {
		if run.record.First == 0 {
			run.record.First = result.ID
		}
	}
	if result.Destroyed != "" && len(runs) > 0 {
		// Most likely it is the one that has just ended, or else the youngest.
		culprit := runs[len(runs)-1]
		if runs[0].hasEnded {
			culprit = runs[0]
		}
		culprit.destroyed, culprit.destroyedBy = result.Destroyed, result.ID
	}
	if result.LeftOut != "" {
		r.untold = append(r.untold[max(len(r.untold)-maxUntold, 0):], result.LeftOut)
	}
}
