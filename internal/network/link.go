package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// maxLinks bounds the descriptors that one workspace's connections cost.
	maxLinks = 1024

	dialTimeout = 30 * time.Second
	retryDelay  = 50 * time.Millisecond
)

// A service is what a listener does with its connections.
type service struct {
	endpoint endpoint          // what a denial names
	covered  func(policy) bool // whether connections are allowed
	handle   func(ctx context.Context, l *link)
}

// A link is an accepted connection, for as long as it is being served.
type link struct {
	conn    *net.TCPConn
	covered func(policy) bool // guarded by Gateway.mu
	cancel  context.CancelFunc
	done    chan struct{}
}

// serve accepts connections in the background until listener is closed.
func (g *Gateway) serve(listener net.Listener, s service) {
	g.workers.Go(func() {
		for {
			conn, err := listener.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil: // out of descriptors or memory, which may pass
				time.Sleep(retryDelay)
			default:
				g.admit(conn.(*net.TCPConn), s)
			}
		}
	})
}

func (g *Gateway) admit(conn *net.TCPConn, s service) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed || !s.covered(g.policy) {
		reset(conn)
		return
	}
	if len(g.links) >= maxLinks {
		g.denials.record(s.endpoint, refusal(fmt.Sprintf("the workspace already has %d connections open; use fewer at once", maxLinks)))
		reset(conn)
		return
	}

	ctx, cancel := context.WithCancel(context.Background())
	l := &link{conn: conn, covered: s.covered, cancel: cancel, done: make(chan struct{})}
	g.links[l] = struct{}{}
	g.workers.Go(func() {
		defer g.release(l)
		s.handle(ctx, l)
	})
}

func (g *Gateway) release(l *link) {
	l.cancel()
	_ = l.conn.Close()
	g.mu.Lock()
	delete(g.links, l)
	g.mu.Unlock()
	close(l.done)
}

// narrow replaces the condition under which l may stay open, and reports whether it holds.
func (g *Gateway) narrow(l *link, covered func(policy) bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	l.covered = covered
	return covered(g.policy)
}

// pruneLinks tells the links that lost their grant to end, and returns them. It needs g.mu.
func (g *Gateway) pruneLinks() (cut []*link) {
	for l := range g.links {
		if g.closed || !l.covered(g.policy) {
			reset(l.conn)
			l.cancel()
			cut = append(cut, l)
		}
	}
	return cut
}
