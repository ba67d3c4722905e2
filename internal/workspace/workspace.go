package workspace

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/sandbox"
)

// maxSpares is for all plans together: a burst uses two, and a project's agent
// and its person seldom have the same plan.
const maxSpares = 3

// burstGap is about the time for a short command and the building of a spare.
const burstGap = 15 * time.Millisecond

// A workspace is the namespaces that the sessions of one tenant share.
type workspace struct {
	*facilities
	namespaces
	project string
	// overlays maps a cache's directory of changes to where it is mounted, or to "" if
	// that failed. It is under the tenant's lock.
	overlays map[string]string

	mu sync.Mutex
	// wantsSpares is false for a private workspace, and once it is closed.
	wantsSpares bool
	spares      []*Sandbox // the oldest first
	lastTaken   time.Time
}

func newWorkspace(f *facilities, n namespaces, project string, wantsSpares bool) *workspace {
	return &workspace{facilities: f, namespaces: n, project: project, overlays: map[string]string{}, wantsSpares: wantsSpares}
}

// mountCaches lays the changes that are kept under dir over the host's caches. It
// returns the overlays by the caches' names, and says once which it could not mount.
func (w *workspace) mountCaches(caches []policy.Cache, dir string) (mounted map[string]string, notices []string) {
	missing := map[string]sandbox.Overlay{}
	for _, cache := range caches {
		overlay := sandbox.Overlay{Lower: cache.Source, Dir: dir + "/" + cache.Name}
		if _, tried := w.overlays[overlay.Dir]; !tried {
			missing[cache.Name], w.overlays[overlay.Dir] = overlay, overlay.Merged()
		}
	}
	if len(missing) > 0 && w.process.MountOverlays(slices.Collect(maps.Values(missing))...) != nil {
		for _, name := range slices.Sorted(maps.Keys(missing)) { // one at a time, to learn which
			if err := w.process.MountOverlays(missing[name]); err != nil {
				w.overlays[missing[name].Dir] = ""
				notices = append(notices, fmt.Sprintf("the host's %s cache is not shared here, so the project has its own: %v", name, err))
			}
		}
	}
	mounted = map[string]string{}
	for _, cache := range caches {
		mounted[cache.Name] = w.overlays[dir+"/"+cache.Name]
	}
	return mounted, notices
}

// take returns a built sandbox for the plan. Busy says that requests come faster
// than spares are made.
func (w *workspace) take(ctx context.Context, plan sandbox.Plan, limits cgroup.Limits) (s *Sandbox, busy bool, err error) {
	w.mu.Lock()
	if i := slices.IndexFunc(w.spares, func(spare *Sandbox) bool { return spare.plan.Equal(plan) }); i >= 0 {
		s = w.spares[i]
		w.spares = slices.Delete(w.spares, i, i+1)
	}
	busy, w.lastTaken = time.Since(w.lastTaken) < burstGap, time.Now()
	w.mu.Unlock()
	if s != nil {
		busy = busy || !s.isBuilt()
		if err = s.await(ctx); err == nil {
			return s, busy, nil
		}
		w.discard(s) // what it lacked then may be there now
	}
	s = w.build(plan, limits)
	if err = s.await(ctx); err != nil {
		w.discard(s)
		return nil, false, err
	}
	return s, busy, nil
}

// build returns at once, with a sandbox to await.
func (w *workspace) build(plan sandbox.Plan, limits cgroup.Limits) *Sandbox {
	s := newSandbox(plan)
	w.background.Go(func() { s.build(w.Options, w.process, limits) })
	return s
}

// refill starts building spares until the plan has that many.
func (w *workspace) refill(plan sandbox.Plan, limits cgroup.Limits, want int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.wantsSpares {
		return
	}
	for _, spare := range w.spares {
		if spare.plan.Equal(plan) {
			want--
		}
	}
	for range want {
		w.spares = append(w.spares, w.build(plan, limits))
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

func (w *workspace) discard(s *Sandbox) {
	w.background.Go(func() {
		if err := s.close(); err != nil {
			w.Log.Error("clean-up failed", "project", w.project, "reason", err)
		}
	})
}

// close ends the workspace, and any session that still runs in it.
func (w *workspace) close() {
	w.mu.Lock()
	w.wantsSpares = false
	w.mu.Unlock()
	w.discardSpares()
	w.namespaces.close()
}
