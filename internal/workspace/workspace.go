package workspace

import (
	"context"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/workspace/remotes"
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
	roll    roll
	// overlays, broker and revokeGranted, which ends the tenant's grant, are under the tenant's lock.
	overlays      overlays
	broker        *remotes.Broker
	revokeGranted func()

	mu sync.Mutex
	// wantsSpares is false for a private workspace, and once it is closed.
	wantsSpares bool
	spares      []*Sandbox // the oldest first
	lastTaken   time.Time
}

func newWorkspace(f *facilities, n namespaces, project string, wantsSpares bool) *workspace {
	w := &workspace{facilities: f, namespaces: n, project: project, overlays: overlays{}, wantsSpares: wantsSpares}
	n.gateway.Observe(w.roll.denied)
	return w
}

// take returns a built sandbox for the plan. Busy says that requests come faster
// than spares are made.
func (w *workspace) take(ctx context.Context, b blueprint, limits cgroup.Limits) (s *Sandbox, busy bool, err error) {
	w.mu.Lock()
	if i := slices.IndexFunc(w.spares, func(spare *Sandbox) bool { return spare.plan.Equal(b.plan) }); i >= 0 {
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
		w.discard(s) // the cause of its failure may have passed, so build another
	}
	s = w.build(b, limits)
	if err = s.await(ctx); err != nil {
		w.discard(s)
		return nil, false, err
	}
	return s, busy, nil
}

// build returns at once, with a sandbox to await.
func (w *workspace) build(b blueprint, limits cgroup.Limits) *Sandbox {
	s := newSandbox(b)
	w.background.Go(func() { s.build(w.Options, w.process, limits) })
	return s
}

// refill starts building spares until the plan has that many.
func (w *workspace) refill(b blueprint, limits cgroup.Limits, want int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.wantsSpares {
		return
	}
	for _, spare := range w.spares {
		if spare.plan.Equal(b.plan) {
			want--
		}
	}
	for range want {
		w.spares = append(w.spares, w.build(b, limits))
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
	if w.broker != nil {
		w.broker.Close()
	}
	w.namespaces.close()
}
