package recorder

import (
	"context"
	"fmt"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/history"
)

const (
	// patience is the longest that a command's start or end waits for a checkpoint.
	patience   = 5 * time.Second
	maxCommand = 300
)

// Terms say what kind of command begins.
type Terms struct {
	Policy *policy.Policy
	Argv   []string
	// Awaited says that a client waits for its end.
	Awaited bool
}

// A Run is one command, from before its start until it has ended.
type Run struct {
	// registry is nil once it has ended, and recorder if it has no history.
	registry *Registry
	recorder *recorder
	policy   *policy.Policy
	// ready is closed when the checkpoint before the command has been made, or nil if none is needed.
	ready <-chan struct{}
	// isShell says that it runs a person's or an agent's commands. It counts as long from longAt on.
	isShell bool
	longAt  time.Time

	// The rest is under the recorder's mu.
	record   history.Run
	hasEnded bool
	// destroyed is a notice about the entry destroyedBy.
	destroyed   string
	destroyedBy int64
}

// Begin starts the checkpoint that precedes a command. Call Await before the command starts, and End in any case.
func (g *Registry) Begin(terms Terms) *Run {
	p := terms.Policy
	run := &Run{registry: g, policy: p, isShell: policy.IsShell(terms.Argv), longAt: time.Now()}
	if terms.Awaited && !run.isShell {
		run.longAt = run.longAt.Add(longAfter)
	}
	if p.History == 0 {
		return run
	}
	run.record.Command = printable.Clip(printable.Command(clipped(terms.Argv)), maxCommand)
	r := g.join(p.Project)
	run.recorder, run.ready = r, r.catchUp(func() {
		r.adopt(p)
		r.budget, r.unsettled = p.History, r.unsettled || r.budget != p.History
	})
	return run
}

// clipped keeps enough of argv for a command's text.
func clipped(argv []string) (kept []string) {
	for _, arg := range argv[:min(len(argv), maxCommand/2)] {
		kept = append(kept, arg[:min(len(arg), 4*maxCommand)])
	}
	return kept
}

// catchUp calls prepare under mu. It returns a channel that is closed once a checkpoint has all
// that has happened until now, or nil if the last one has.
func (r *recorder) catchUp(prepare func()) <-chan struct{} {
	flushed := policy.FileTime()
	r.flush()
	r.mu.Lock()
	defer r.mu.Unlock()
	if prepare(); r.isCurrent() {
		if r.currentAt = flushed; len(r.ended) > 0 {
			r.ended = nil
			r.updateMarker()
		}
		return nil
	}
	done, begun := make(chan struct{}), r.begun
	r.background.Go(func() {
		defer close(done)
		_ = r.lock(context.Background())
		defer r.unlock()
		r.mu.Lock()
		// One that began later has served, unless that was put off or failed.
		isServed := r.served > begun || r.closed
		r.mu.Unlock()
		if !isServed {
			_ = r.checkpoint(nil) // a failure becomes a notice
		}
	})
	return done
}

// wait reports whether the checkpoint was made in time. If not, it goes on meanwhile.
func (r *recorder) wait(ctx context.Context, done <-chan struct{}) bool {
	r.mu.Lock()
	isBehind := r.progress != nil && r.progress.IsOvertaken() // somebody has waited in vain already
	r.mu.Unlock()
	if isBehind {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-done:
		return true
	case <-ctx.Done():
		return false
	}
}

// Await returns when the command may start, with notices for the user. It calls pause, unless
// that is nil, if it has to wait.
func (run *Run) Await(ctx context.Context, pause func() (resume func())) (notices []string) {
	// Only now, or the checkpoint before the command would take the user's edits for its own.
	defer run.registry.setRunning(run, true)
	r := run.recorder
	if r == nil {
		return nil
	}
	if run.ready != nil && pause != nil {
		defer pause()()
	}
	isSaved := run.ready == nil || r.wait(ctx, run.ready)
	if ctx.Err() != nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.active = append(r.active, run); !isSaved {
		r.mixed = true
		notices = append(notices, "the history has not saved all of the project yet"+describe(r.progress)+", so this command may not be fully undone")
	}
	if r.progress != nil && !isSaved {
		r.progress.Overtake()
	}
	r.updateMarker()
	r.scheduleQuiet()
	return append(notices, run.takeUntold()...)
}

func describe(p *history.Progress) string {
	if p == nil || p.Unsaved.Load() == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d of %d files)", p.Saved.Load(), p.Unsaved.Load())
}

// takeUntold needs mu.
func (run *Run) takeUntold() (notices []string) {
	notices, run.recorder.untold = run.recorder.untold, nil
	return notices
}

// End closes the command's entry, once its processes are gone. It returns notices for the user.
// Only the first call does anything.
func (run *Run) End() (notices []string) {
	r := run.recorder
	if run.registry == nil {
		return nil
	}
	defer run.registry.setRunning(run, false)
	if run.registry = nil; r == nil {
		return nil
	}
	defer r.leave(r)
	r.mu.Lock()
	hasStarted := slices.Contains(r.active, run)
	r.mu.Unlock()
	if !hasStarted {
		return nil
	}
	done := r.catchUp(func() {
		r.active = slices.DeleteFunc(r.active, func(other *Run) bool { return other == run })
		r.ended, run.hasEnded = append(r.ended, run), true
	})
	if done != nil {
		r.wait(r.ctx, done)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if notices = run.takeUntold(); run.destroyed != "" {
		notices = append(notices, run.destroyed)
	}
	return notices
}
