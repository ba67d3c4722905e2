package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"
)

const (
	// maxConnections bounds the descriptors that one workspace's connections cost.
	maxConnections = 1024

	dialTimeout = 30 * time.Second
	retryDelay  = 50 * time.Millisecond
)

// A service is what a listener does with its connections.
type service struct {
	endpoint endpoint          // what a denial names
	covered  func(grants) bool // whether connections are allowed
	handle   func(ctx context.Context, c *connection)
}

// A connection is one that a listener accepted, for as long as it is being served.
type connection struct {
	conn    *net.TCPConn
	covered func(grants) bool // guarded by Gateway.mu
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
	if g.closed || !s.covered(g.grants) {
		reset(conn)
		return
	}
	if len(g.connections) >= maxConnections {
		denial := g.denials.record(s.endpoint, refusal(fmt.Sprintf("the workspace already has %d connections open; use fewer at once", maxConnections)))
		g.workers.Go(func() {
			g.tell(denial, clientAt(conn.RemoteAddr()))
			reset(conn)
		})
		return
	}

	ctx, cancel := context.WithCancel(context.Background())
	c := &connection{conn: conn, covered: s.covered, cancel: cancel, done: make(chan struct{})}
	g.connections[c] = struct{}{}
	g.workers.Go(func() {
		defer g.release(c)
		s.handle(ctx, c)
	})
}

func (g *Gateway) release(c *connection) {
	c.cancel()
	_ = c.conn.Close()
	g.mu.Lock()
	delete(g.connections, c)
	g.mu.Unlock()
	close(c.done)
}

// narrow replaces the condition under which c may stay open, and reports whether it holds.
func (g *Gateway) narrow(c *connection, covered func(grants) bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	c.covered = covered
	return covered(g.grants)
}

// pruneConnections tells the connections that lost their grant to end, and returns them. It needs g.mu.
func (g *Gateway) pruneConnections() (cut []*connection) {
	for c := range g.connections {
		if g.closed || !c.covered(g.grants) {
			reset(c.conn)
			c.cancel()
			cut = append(cut, c)
		}
	}
	return cut
}
