package supervisor

import (
	"sync"
	"time"

	"opencode-pty-supervisor/internal/network"
	"opencode-pty-supervisor/sandbox"
)

// namespaces are the part of a workspace that does not depend on its project.
type namespaces struct {
	sandbox *sandbox.Workspace
	gateway *network.Gateway
	// bornIn is the epoch of the host's mounts that it began with.
	bornIn int
}

func (s *supervisor) newNamespaces() (n namespaces, err error) {
	n.bornIn = s.mounts.Epoch()
	if n.sandbox, err = s.runtime.NewWorkspace(s.host.UID, s.host.GID); err == nil {
		n.gateway, err = network.NewGateway(n.sandbox.Socket)
	}
	return n, err
}

func (n namespaces) isDead() bool {
	select {
	case <-n.sandbox.Done():
		return true
	default:
		return false
	}
}

func (n namespaces) close() {
	if n.gateway != nil {
		n.gateway.Close()
	}
	if n.sandbox != nil {
		n.sandbox.Close()
	}
}

// A standby holds namespaces that no project has used, for the next new one.
type standby struct {
	mu    sync.Mutex
	ready *namespaces
}

func (st *standby) take(s *supervisor) (namespaces, error) {
	st.mu.Lock()
	n := st.ready
	st.ready = nil
	st.mu.Unlock()
	if n != nil && !n.isDead() && n.bornIn == s.mounts.Epoch() {
		return *n, nil
	}
	if n != nil {
		n.close()
	}
	return s.newNamespaces()
}

// keep also makes it anew now and then. Where the host's mounts are private, it
// would otherwise hold on to a disk that has been unmounted.
func (st *standby) keep(s *supervisor) {
	defer st.close()
	for epoch := s.mounts.Epoch(); ; {
		st.refill(s)
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(workspaceIdleTimeout):
		}
		if now := s.mounts.Epoch(); now != epoch {
			epoch = now
			st.close()
		}
	}
}

func (st *standby) refill(s *supervisor) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ready != nil || s.ctx.Err() != nil {
		return
	}
	if n, err := s.newNamespaces(); err == nil {
		st.ready = &n
	} else {
		n.close() // the request that needs them will hear why
	}
}

// close waits for a refill that is under way.
func (st *standby) close() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ready != nil {
		st.ready.close()
		st.ready = nil
	}
}
