// Package recorder decides when a project that is in use gets a checkpoint, and watches its
// tree so that one costs only what has changed.
//
//	registry.go  has a recorder for each project in use
//	recorder.go  makes the checkpoints
//	changes.go   gathers the paths that have changed
//	run.go       is one command, and its waits
//	writers.go   knows which paths the commands could write
//	quiet.go     closes an entry when the tree is quiet under a long session
//	requests.go  serves the user's requests
package recorder

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/history"
	"opencode-pty-supervisor/internal/workspace/watch"
)

const (
	// An unused recorder keeps its watches for idleTimeout, unless more than maxIdle are unused.
	idleTimeout = 10 * time.Minute
	maxIdle     = 8
	// sweepInterval is how often entries are checked for their age.
	sweepInterval = time.Hour
	// eventPause lets the kernel merge the events of a file that is being written.
	eventPause = 10 * time.Millisecond
	// closePatience bounds the wait for a checkpoint, which may be stuck on a dead mount.
	closePatience = 2 * time.Second
)

// Options are what recorders are made with.
type Options struct {
	History history.Options
	Mounts  *watch.Mounts
	Log     *slog.Logger
	// Spent, if set, is called after a checkpoint that has taken much memory.
	Spent func()
}

// A Registry holds one supervisor's recorders. All projects share its lock, so nothing waits under it.
type Registry struct {
	Options
	// watcher is nil if the user has no inotify instance left. It is not the guards' own, whose
	// events must never be lost in a flood of these.
	watcher *watch.Watcher
	ctx     context.Context
	cancel  func()
	// background is the work that Close waits for.
	background sync.WaitGroup

	mu        sync.Mutex
	recorders map[string]*recorder
	// running has the commands of all projects, with a history or not.
	running map[*Run]bool
}

// New returns a registry, and begins to drop the entries that have expired.
func New(options Options) *Registry {
	g := &Registry{Options: options, recorders: map[string]*recorder{}, running: map[*Run]bool{}}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.watcher, _ = watch.NewPaced(eventPause)
	g.background.Go(g.sweep)
	return g
}

// Close ends the recorders. No command may be running.
func (g *Registry) Close() {
	g.cancel()
	g.mu.Lock()
	for _, r := range g.recorders {
		g.retire(r)
	}
	g.mu.Unlock()
	done := make(chan struct{})
	go func() { g.background.Wait(); close(done) }()
	select {
	case <-done:
	case <-time.After(closePatience):
	}
	if g.watcher != nil {
		g.watcher.Close()
	}
}

// CloseIdle ends the unused recorder of a project, or of all if that is empty. The history stays.
func (g *Registry) CloseIdle(project string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.recorders {
		if r.users == 0 && (project == "" || r.project == project) {
			g.retire(r)
		}
	}
}

func (g *Registry) sweep() {
	for tick := time.Tick(sweepInterval); ; {
		for _, project := range g.History.Projects() {
			if g.ctx.Err() != nil {
				return
			}
			store := g.History.Open(project)
			if err := store.Expire(time.Now()); err != nil {
				g.Log.Error("old history could not be dropped", "project", printable.Text(project), "reason", printable.Text(err.Error()))
			}
			store.Close()
		}
		select {
		case <-g.ctx.Done():
			return
		case <-tick:
		}
	}
}

// join returns a project's recorder, to be given back by leave.
func (g *Registry) join(project string) *recorder {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.recorders[project]
	if r == nil {
		r = newRecorder(g, project)
		r.idleTimer = time.AfterFunc(idleTimeout, func() {
			g.mu.Lock()
			defer g.mu.Unlock()
			if r.users == 0 && g.recorders[project] == r && time.Since(r.idleSince) >= idleTimeout {
				g.retire(r)
			}
		})
		g.recorders[project] = r
	}
	r.users++
	return r
}

func (g *Registry) leave(r *recorder) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if r.users--; r.users > 0 || g.recorders[r.project] != r {
		return
	}
	r.idleSince = time.Now()
	if r.idleTimer.Reset(idleTimeout); len(g.recorders) <= maxIdle {
		return
	}
	var idle []*recorder
	for _, other := range g.recorders {
		if other.users == 0 {
			idle = append(idle, other)
		}
	}
	if len(idle) > maxIdle {
		g.retire(slices.MinFunc(idle, func(a, b *recorder) int { return a.idleSince.Compare(b.idleSince) }))
	}
}

// retire needs the lock.
func (g *Registry) retire(r *recorder) {
	delete(g.recorders, r.project)
	r.idleTimer.Stop()
	g.background.Go(r.close)
}

// find returns nil if the project is not in use.
func (g *Registry) find(project string) *recorder {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.recorders[project]
}

// HeldChanged is told that a project's held versions have changed. It does not wait.
func (g *Registry) HeldChanged(project string) {
	if r := g.find(project); r != nil {
		r.note(func(c *changes) { c.held = true })
	}
}
