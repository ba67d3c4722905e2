// Package network is the only way into and out of a workspace's network
// namespace, which has nothing but loopback. It runs outside that namespace
// and holds sockets on both sides:
//
//	inside                          outside
//	127.0.0.1:53                    (nothing: lookups never leave)
//	RELAY-ADDRESS:PORT -- relay ->  an allowed host, or the proxy
//	localhost:PORT     -- relay ->  localhost:PORT, for a host port
//	localhost:PORT     <- relay --  localhost:PORT, for a published port
//
// The resolver answers an allowed name with a relay address, a loopback address
// that belongs to that name alone. So the address that a client connects to
// tells which host it wants, and no traffic has to be parsed.
package network

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"opencode-pty-supervisor/internal/policy/netrule"
)

// A Gateway serves one workspace. It is safe for concurrent use.
type Gateway struct {
	socket  SocketFunc
	outside outside
	// resolver has its sockets, and those of the lookouts.
	resolver []io.Closer
	lookouts []*lookout
	denials  denialLog
	observer atomic.Pointer[func(Denial, Client)]
	workers  sync.WaitGroup

	mu               sync.Mutex
	closed           bool
	grants           grants
	routes           netrule.Grant // the first of the grants, so that any other overrides it
	forwards         map[forward][]net.Listener
	relayAddresses   map[string]*relayAddress
	lastRelayAddress netip.Addr
	connections      map[*connection]struct{}
}

// NewGateway starts the workspace's resolver, and allows nothing. The gateway
// calls socket from several goroutines until Close returns.
func NewGateway(socket SocketFunc) (*Gateway, error) {
	return newGateway(socket, hostNetwork())
}

func newGateway(socket SocketFunc, outside outside) (*Gateway, error) {
	g := &Gateway{
		socket:         socket,
		outside:        outside,
		forwards:       map[forward][]net.Listener{},
		relayAddresses: map[string]*relayAddress{},
		connections:    map[*connection]struct{}{},
	}
	g.grants = grants{&g.routes}
	if err := g.startResolver(); err != nil {
		return nil, fmt.Errorf("start the workspace's resolver on %s: %w", resolverAddress, err)
	}
	g.startLookouts()
	return g, nil
}

// Grant adds all of grant to the workspace, or none of it. Grants may overlap.
// Calling revoke, once or more, closes the listeners and connections that no
// other grant covers; they are gone when it returns.
func (g *Gateway) Grant(grant netrule.Grant) (revoke func(), err error) {
	if grant.IsEmpty() {
		return func() {}, nil
	}
	held := grant.Clone()

	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return nil, errors.New("the workspace has ended")
	}
	if err := g.openForwards(forwardsOf(held)); err != nil {
		g.pruneForwards()
		return nil, err
	}
	g.grants = append(g.grants, held)
	g.extendRelayAddresses()
	return sync.OnceFunc(func() { g.revoke(held) }), nil
}

// SetRoutes replaces the mappings and the proxy that hold where no grant names others.
// Connections that were made through a mapping that is gone are closed.
func (g *Gateway) SetRoutes(routes netrule.Routes) {
	g.mu.Lock()
	if g.closed || slices.Equal(g.routes.Hosts, routes.Hosts) && g.routes.Proxy == routes.Proxy {
		g.mu.Unlock()
		return
	}
	g.routes.Hosts, g.routes.Proxy = routes.Hosts, routes.Proxy
	g.mu.Unlock()
	g.revoke(nil)
}

// revoke removes a grant, if it is in force, and then closes all that is not covered.
func (g *Gateway) revoke(grant *netrule.Grant) {
	g.mu.Lock()
	g.grants = slices.DeleteFunc(g.grants, func(held *netrule.Grant) bool { return held == grant })
	g.pruneForwards()
	g.pruneRelayAddresses()
	cut := g.pruneConnections()
	g.mu.Unlock()

	for _, c := range cut {
		<-c.done
	}
}

// Denials returns what was last refused at or after since, oldest first.
// Only the most recent denials are kept.
func (g *Gateway) Denials(since time.Time) []Denial {
	return g.denials.since(since)
}

// Published returns the ports that are exposed on the host, in order.
func (g *Gateway) Published() []uint16 {
	g.mu.Lock()
	defer g.mu.Unlock()
	var ports []uint16
	for f := range g.forwards {
		if f.published {
			ports = append(ports, f.port)
		}
	}
	slices.Sort(ports)
	return ports
}

// Close revokes every grant, stops the resolver and waits until all is released.
func (g *Gateway) Close() {
	g.mu.Lock()
	g.closed = true
	g.grants = nil
	g.pruneForwards()
	g.pruneRelayAddresses()
	g.pruneConnections()
	g.mu.Unlock()

	closeAll(g.resolver) // which waits for a lookout that may need the lock
	g.workers.Wait()
}

func closeAll[T io.Closer](sockets []T) {
	for _, socket := range sockets {
		_ = socket.Close()
	}
}
