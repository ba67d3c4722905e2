package network

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

// maxStandInListeners bounds the descriptors that lookups under a wildcard cost.
const maxStandInListeners = 512

// sshPort is what git wants next, once the user has allowed a name without a port.
const sshPort = 22

// standInRange stays clear of the low addresses that people pick by hand.
var standInRange = netip.MustParsePrefix("127.64.0.0/10")

// A standIn is the address that represents one allowed name in the workspace.
// It exists from the name's first lookup on, because its listeners keep
// servers in the workspace from binding 0.0.0.0 on the same ports.
type standIn struct {
	name      string
	addr      netip.Addr
	listeners map[uint16]net.Listener
	// sshTrap takes connections to sshPort while that is not allowed, so that they
	// can be recorded. The kernel refuses those to other ports without telling us.
	sshTrap  net.Listener
	lastUsed time.Time
}

func (g *Gateway) isAllowed(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.policy.ports(name)) > 0
}

// standInFor returns the address for name, with listeners on its allowed ports.
func (g *Gateway) standInFor(name string) (netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.policy.ports(name)) == 0 {
		g.denials.record(endpoint{name: name}, errNotAllowed)
		return netip.Addr{}, errNotAllowed
	}
	s := g.standIns[name]
	if s == nil {
		s = &standIn{name: name, addr: g.nextStandInAddress(), listeners: map[uint16]net.Listener{}}
		g.standIns[name] = s
	}
	s.lastUsed = time.Now()
	err := g.listenFor(s)
	if len(s.listeners) == 0 {
		g.dropStandIn(s)
	} else if s.sshTrap == nil && s.listeners[sshPort] == nil && s.listeners[defaultPorts[0]] != nil {
		g.trapSSH(s)
	}
	return s.addr, err
}

// The methods below need g.mu.

// nextStandInAddress goes round the whole range before it repeats itself, so
// a client that cached a recycled address is refused, not sent to another host.
func (g *Gateway) nextStandInAddress() netip.Addr {
	taken := func(s *standIn) bool { return s.addr == g.lastStandIn }
	live := slices.Collect(maps.Values(g.standIns))
	for {
		if g.lastStandIn = g.lastStandIn.Next(); !standInRange.Contains(g.lastStandIn) {
			g.lastStandIn = standInRange.Addr().Next()
		}
		if !slices.ContainsFunc(live, taken) {
			return g.lastStandIn
		}
	}
}

// listenFor opens the listeners that s lacks, and fails if s is unfit to hand out.
//
// Where a server in the workspace has the port on 0.0.0.0, it would get the
// connections meant for the real host: think of a database. That is tolerated
// for 80 and 443 only, where one local web server would block every name.
func (g *Gateway) listenFor(s *standIn) error {
	var failure error
	unfit := false
	for _, port := range g.policy.ports(s.name) {
		if s.listeners[port] != nil {
			continue
		}
		if err := g.listenOn(s, port); err != nil {
			g.denials.record(endpoint{s.name, port}, explainStandIn(port, err))
			failure = err
			unfit = unfit || !slices.Contains(defaultPorts, port)
		}
	}
	if unfit || len(s.listeners) == 0 {
		return failure
	}
	return nil
}

func (g *Gateway) listenOn(s *standIn, port uint16) error {
	g.makeRoomFor(s)
	if port == sshPort {
		s.closeTrap()
	}
	// With SO_REUSEPORT, a server that sets it too can still bind 0.0.0.0.
	listener, err := g.socket.listen(netip.AddrPortFrom(s.addr, port), unix.SO_REUSEADDR, unix.SO_REUSEPORT)
	if err != nil {
		return err
	}
	s.listeners[port] = listener
	e := endpoint{s.name, port}
	g.serve(listener, service{
		endpoint: e,
		covered:  func(p policy) bool { return p.allows(e) },
		handle:   func(ctx context.Context, l *link) { g.relayUpstream(ctx, l, e) },
	})
	return nil
}

// trapSSH only improves a message, so it may fail.
func (g *Gateway) trapSSH(s *standIn) {
	g.makeRoomFor(s)
	listener, err := g.socket.listen(netip.AddrPortFrom(s.addr, sshPort), unix.SO_REUSEADDR, unix.SO_REUSEPORT)
	if err != nil {
		return
	}
	s.sshTrap = listener
	e := endpoint{s.name, sshPort}
	g.serve(listener, service{
		endpoint: e,
		covered:  func(policy) bool { return true },
		handle: func(_ context.Context, l *link) {
			g.denials.record(e, refusal(fmt.Sprintf("the host is allowed, but not this port; use --allow %s:%d", e.name, e.port)))
			reset(l.conn)
		},
	})
}

func (s *standIn) closeTrap() {
	if s.sshTrap != nil {
		_ = s.sshTrap.Close()
		s.sshTrap = nil
	}
}

func explainStandIn(port uint16, err error) refusal {
	if errors.Is(err, unix.EADDRINUSE) {
		return refusal(fmt.Sprintf("a server in the workspace listens on port %d of every address; bind it to 127.0.0.1, or move it to another port", port))
	}
	return refusal(fmt.Sprintf("cannot listen for it in the workspace: %v", err))
}

// makeRoomFor recycles the stand-in that was idle longest, if s needs its place.
// Established connections do not depend on the listeners, and carry on.
func (g *Gateway) makeRoomFor(s *standIn) {
	var oldest *standIn
	listeners := 0
	for _, other := range g.standIns {
		listeners += len(other.listeners)
		if other.sshTrap != nil {
			listeners++
		}
		if other != s && (oldest == nil || other.lastUsed.Before(oldest.lastUsed)) {
			oldest = other
		}
	}
	if listeners >= maxStandInListeners && oldest != nil {
		g.dropStandIn(oldest)
	}
}

// extendStandIns opens new ports for the names whose addresses clients may have cached.
func (g *Gateway) extendStandIns() {
	for _, s := range g.standIns {
		_ = g.listenFor(s) // recorded as a denial, and tried again at the next lookup
	}
}

func (g *Gateway) pruneStandIns() {
	for _, s := range g.standIns {
		allowed := g.policy.ports(s.name)
		for port, listener := range s.listeners {
			if !slices.Contains(allowed, port) {
				_ = listener.Close()
				delete(s.listeners, port)
			}
		}
		if len(s.listeners) == 0 {
			g.dropStandIn(s)
		}
	}
}

func (g *Gateway) dropStandIn(s *standIn) {
	closeAll(slices.Collect(maps.Values(s.listeners)))
	s.closeTrap()
	delete(g.standIns, s.name)
}
