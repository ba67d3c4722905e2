package supervisor

import (
	"sync"
	"time"

	"opencode-pty-supervisor/internal/workspace/network"
	"opencode-pty-supervisor/sandbox"
)

// namespaces are the part of a workspace that does not depend on its project.
type namespaces struct {
	sandbox *sandbox.Workspace
	gateway *network.Gateway
	// bornIn is the epoch of the host's mounts that it began with.
	bornIn int
}

func (s *facilities) newNamespaces() (n namespaces, err error) {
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
	wanted chan struct{}

	mu    sync.Mutex
	ready *namespaces
}

func (st *standby) take(s *facilities) (namespaces, error) {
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

// want asks for a refill, now that a request's path is clear.
func (st *standby) want() {
	select {
	case st.wanted <- struct{}{}:
	default:
	}
}

// keep refills until the shutdown. It also starts anew now and then: where the host's
// mounts are private, the namespaces would hold on to a disk that has been unmounted.
func (st *standby) keep(s *facilities) {
	defer st.close()
	for epoch, review := s.mounts.Epoch(), time.Tick(workspaceIdleTimeout); s.ctx.Err() == nil; {
		select {
		case <-st.refill(s):
			st.close()
		case <-review:
			if now := s.mounts.Epoch(); now != epoch {
				epoch = now
				st.close()
			}
		case <-st.wanted:
		case <-s.ctx.Done():
		}
	}
}

// refill returns a channel that is closed if the namespaces die.
func (st *standby) refill(s *facilities) <-chan struct{} {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ready == nil {
		n, err := s.newNamespaces()
		if err != nil {
			n.close()
			return nil // the request that needs them will hear why
		}
		st.ready = &n
	}
	return st.ready.sandbox.Done()
}

func (st *standby) close() {
	st.mu.Lock()
	defer st.mu.Unlock()
	if st.ready != nil {
		st.ready.close()
		st.ready = nil
	}
}
