package supervisor

import (
	"maps"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/policy"
)

const (
	workspaceIdleTimeout = 10 * time.Minute
	maxIdleWorkspaces    = 8
)

// workspaces are those that new sessions may join. One that has left the table,
// or is private and never was in it, ends with its last user.
type workspaces struct {
	mu    sync.Mutex
	byKey map[workspaceKey]*workspace
}

// acquire returns the policy's workspace, to be released by the caller.
func (ws *workspaces) acquire(f *facilities, p *policy.Policy, private bool) (*workspace, error) {
	for {
		w, isNew := ws.join(f, keyOf(p), private)
		if isNew {
			if !private {
				// An earlier directory at this path has the home's caches locked.
				ws.closeIdle(func(old *workspace) bool { return old.key.project == p.Project && old.key.id != p.ProjectID })
			}
			w.err = w.open()
			close(w.opened)
		}
		if <-w.opened; w.err == nil && (isNew || !w.isDead()) {
			return w, nil
		}
		if ws.retire(w); w.err != nil {
			return nil, w.err
		}
	}
}

func (ws *workspaces) join(f *facilities, key workspaceKey, private bool) (w *workspace, isNew bool) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w = ws.byKey[key]; w == nil || private {
		w, isNew = &workspace{facilities: f, key: key, private: private, opened: make(chan struct{}), overlays: map[string]string{}}, true
	}
	if ws.byKey == nil {
		ws.byKey = map[workspaceKey]*workspace{}
	}
	if !private {
		ws.byKey[key] = w
	}
	w.users++
	return w, isNew
}

// retire releases a workspace that no new session should join.
func (ws *workspaces) retire(w *workspace) {
	ws.mu.Lock()
	ws.remove(w)
	w.users--
	last := w.users == 0
	ws.mu.Unlock()
	if last {
		w.close()
	}
}

func (ws *workspaces) release(w *workspace) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if w.users--; w.users > 0 {
		return
	}
	if ws.byKey[w.key] != w {
		w.background.Go(w.close)
		return
	}
	w.idleSince = time.Now()
	if w.idleTimer == nil {
		w.idleTimer = time.AfterFunc(workspaceIdleTimeout, func() { ws.closeIdle(func(idle *workspace) bool { return idle == w }) })
	}
	w.idleTimer.Reset(workspaceIdleTimeout)

	if len(ws.byKey) <= maxIdleWorkspaces {
		return
	}
	if idle := ws.idle(); len(idle) > maxIdleWorkspaces {
		oldest := slices.MinFunc(idle, func(a, b *workspace) int { return a.idleSince.Compare(b.idleSince) })
		ws.remove(oldest)
		w.background.Go(oldest.close)
	}
}

func (ws *workspaces) idle() []*workspace {
	return slices.DeleteFunc(slices.Collect(maps.Values(ws.byKey)), func(w *workspace) bool { return w.users > 0 })
}

func (ws *workspaces) remove(w *workspace) {
	if ws.byKey[w.key] == w {
		delete(ws.byKey, w.key)
	}
	if w.idleTimer != nil {
		w.idleTimer.Stop()
	}
}

// closeIdle ends the unused workspaces that match, and waits for that.
func (ws *workspaces) closeIdle(match func(*workspace) bool) {
	var closed sync.WaitGroup
	ws.mu.Lock()
	for _, w := range ws.idle() {
		if match(w) {
			ws.remove(w)
			closed.Go(w.close)
		}
	}
	ws.mu.Unlock()
	closed.Wait()
}

// closeAll is for the shutdown, when no workspace has a user.
func (ws *workspaces) closeAll() { ws.closeIdle(func(*workspace) bool { return true }) }

// find returns the policy's workspace if there is one, only to be looked at.
func (ws *workspaces) find(p *policy.Policy) *workspace {
	ws.mu.Lock()
	w := ws.byKey[keyOf(p)]
	ws.mu.Unlock()
	if w == nil {
		return nil
	}
	if <-w.opened; w.err != nil {
		return nil
	}
	return w
}

func (ws *workspaces) count() int {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	return len(ws.byKey)
}
