package supervisor

import (
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/sandbox"
)

// maxSpares is for all plans together: a burst uses two, and a project's agent
// and its person seldom have the same plan.
const maxSpares = 3

// burstGap is about the time for a short command and the building of a spare.
const burstGap = 15 * time.Millisecond

// A workspace is what the sessions of one project and profile share.
type workspace struct {
	*facilities
	key     workspaceKey
	private bool

	// opened is closed when the fields below are set, or err is.
	opened  chan struct{}
	err     error
	project *os.File // keeps the directory's inode number from being reused
	storage *project.Storage
	namespaces

	// These belong to the workspaces table, under its lock.
	users     int
	idleSince time.Time
	idleTimer *time.Timer

	closing sync.Once

	mu        sync.Mutex
	closed    bool
	lastTaken time.Time
	spares    []*box            // the oldest first
	overlays  map[string]string // by cache name; "" for one that failed
}

type workspaceKey struct {
	project, profile string
	id               sandbox.FileID
}

func keyOf(p *policy.Policy) workspaceKey { return workspaceKey{p.Project, p.Profile, p.ProjectID} }

func (w *workspace) open() (err error) {
	if w.project, err = os.OpenFile(w.key.project, unix.O_PATH, 0); err != nil {
		return fmt.Errorf("%w: %w", sandbox.ErrStale, err)
	}
	var storageErr error
	var prepared sync.WaitGroup
	prepared.Go(func() { w.storage, storageErr = w.state.Open(w.key.project, w.key.profile, w.private) })
	w.namespaces, err = w.standby.take(w.facilities)
	prepared.Wait()
	if err != nil {
		return err
	}
	return storageErr
}

// plan mounts the caches that the policy needs, and says once which it could not.
func (w *workspace) plan(p *policy.Policy) (plan sandbox.Plan, notices []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var names []string
	var overlays []sandbox.Overlay
	for _, cache := range p.Caches {
		if _, tried := w.overlays[cache.Name]; !tried {
			overlay := sandbox.Overlay{Lower: cache.Source, Dir: w.storage.Caches + "/" + cache.Name}
			names, overlays, w.overlays[cache.Name] = append(names, cache.Name), append(overlays, overlay), overlay.Merged()
		}
	}
	if len(overlays) > 0 && w.sandbox.MountOverlays(overlays...) != nil {
		for i, name := range names { // one at a time, to learn which
			if err := w.sandbox.MountOverlays(overlays[i]); err != nil {
				w.overlays[name] = ""
				notices = append(notices, fmt.Sprintf("the host's %s cache is not shared here, so the project has its own: %v", name, err))
			}
		}
	}
	plan = p.Plan(policy.Storage{Home: w.storage.Home, Tmp: w.storage.Tmp, VarTmp: w.storage.VarTmp, Caches: w.overlays})
	plan.Epoch = w.mounts.Epoch()
	return plan, notices
}

// take returns a built box for the plan. Busy says that requests come faster
// than spares are made.
func (w *workspace) take(plan sandbox.Plan, limits cgroup.Limits) (b *box, busy bool) {
	w.mu.Lock()
	if i := slices.IndexFunc(w.spares, func(spare *box) bool { return spare.plan.Equal(plan) }); i >= 0 {
		b = w.spares[i]
		w.spares = slices.Delete(w.spares, i, i+1)
	}
	busy, w.lastTaken = time.Since(w.lastTaken) < burstGap, time.Now()
	w.mu.Unlock()
	if b != nil {
		busy = busy || !b.isBuilt()
		if <-b.built; b.err == nil {
			return b, busy
		}
		w.discard(b) // what it lacked then may be there now
	}
	b = newBox(plan)
	b.build(w, limits)
	return b, busy
}

// refill starts building spares until the plan has that many.
func (w *workspace) refill(plan sandbox.Plan, limits cgroup.Limits, want int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed || w.private || w.ctx.Err() != nil {
		return
	}
	for _, spare := range w.spares {
		if spare.plan.Equal(plan) {
			want--
		}
	}
	for range want {
		b := newBox(plan)
		w.spares = append(w.spares, b)
		w.background.Go(func() { b.build(w, limits) })
	}
	for ; len(w.spares) > maxSpares; w.spares = slices.Delete(w.spares, 0, 1) {
		w.discard(w.spares[0])
	}
}

func (w *workspace) discardSpares() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, spare := range w.spares {
		w.discard(spare)
	}
	w.spares = nil
}

func (w *workspace) discard(b *box) {
	w.background.Go(func() {
		if err := b.close(); err != nil {
			w.log.Error("clean-up failed", "project", w.key.project, "reason", err)
		}
	})
}

// close ends the workspace, which no session uses any more.
func (w *workspace) close() {
	w.closing.Do(func() {
		<-w.opened
		w.mu.Lock()
		w.closed = true
		w.mu.Unlock()
		w.discardSpares()
		w.namespaces.close()
		if w.storage != nil {
			w.storage.Close()
		}
		_ = w.project.Close()
	})
}
