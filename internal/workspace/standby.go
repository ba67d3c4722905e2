package workspace

import (
	"errors"
	"time"

	"opencode-pty-supervisor/internal/workspace/network"
	"opencode-pty-supervisor/sandbox"
)

// namespaces are the part of a workspace that does not depend on its project.
type namespaces struct {
	process *sandbox.Workspace
	gateway *network.Gateway
}

func newNamespaces(options Options) (n namespaces, err error) {
	if n.process, err = options.Runtime.NewWorkspace(options.UID, options.GID); err != nil {
		return n, err
	}
	if n.gateway, err = network.NewGateway(n.process.Socket); err != nil {
		n.process.Close()
		return n, err
	}
	if err = n.process.Warm(); errors.Is(err, sandbox.ErrStale) { // a launcher will report any other failure
		n.close()
		return n, err
	}
	return n, nil
}

func (n namespaces) isDead() bool {
	select {
	case <-n.process.Done():
		return true
	default:
		return false
	}
}

func (n namespaces) close() {
	n.gateway.Close()
	n.process.Close()
}

// A standby holds namespaces that no project has used, for the next new one. They
// belong to its goroutine until it hands them over.
type standby struct {
	options      Options
	ready        chan namespaces
	wanted       chan struct{}
	quit, closed chan struct{}
}

func newStandby(options Options) *standby {
	s := &standby{options: options, ready: make(chan namespaces), wanted: make(chan struct{}, 1), quit: make(chan struct{}), closed: make(chan struct{})}
	go s.keep()
	return s
}

// take never waits for the standby. If none is ready, it makes namespaces itself.
func (s *standby) take() (namespaces, error) {
	select {
	case n := <-s.ready:
		return n, nil
	default:
		return newNamespaces(s.options)
	}
}

// want asks for a refill, now that a request's path is clear.
func (s *standby) want() {
	select {
	case s.wanted <- struct{}{}:
	default:
	}
}

func (s *standby) keep() {
	defer close(s.closed)
	for {
		// After a failure it waits too. The request that needs namespaces will hear the cause.
		if n, err := newNamespaces(s.options); err == nil && s.offer(n) {
			continue
		}
		select {
		case <-s.wanted:
		case <-s.quit:
			return
		}
	}
}

// offer holds the namespaces until they are taken, and reports whether they need
// replacing instead. They do if they die, and some time after the host's mounts have
// changed: where those are private, they would keep an unmounted disk busy.
func (s *standby) offer(n namespaces) (replace bool) {
	for epoch, review := s.options.Mounts.Epoch(), time.Tick(idleTimeout); ; {
		select {
		case s.ready <- n:
			return false
		case <-s.quit:
			n.close()
			return false
		case <-s.wanted:
			continue
		case <-review:
			if s.options.Mounts.Epoch() == epoch {
				continue
			}
		case <-n.process.Done():
		}
		n.close()
		return true
	}
}

func (s *standby) close() {
	close(s.quit)
	<-s.closed
}
