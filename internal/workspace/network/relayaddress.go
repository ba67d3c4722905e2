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

	"opencode-pty-supervisor/internal/policy/netrule"

	"golang.org/x/sys/unix"
)

// maxRelayAddressListeners bounds the descriptors that lookups under a wildcard cost.
const maxRelayAddressListeners = 512

// relayAddressRange stays clear of the low addresses that people pick by hand.
var relayAddressRange = netip.MustParsePrefix("127.64.0.0/10")

// A relayAddress is the address that represents one allowed name in the workspace.
// It exists from the name's first lookup on, because its listeners keep
// servers in the workspace from binding 0.0.0.0 on the same ports.
type relayAddress struct {
	name      string
	addr      netip.Addr
	listeners map[uint16]net.Listener
	lastUsed  time.Time
}

func (g *Gateway) isAllowed(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.grants.ports(name)) > 0
}

// relayAddressFor returns the address for name, with listeners on its allowed ports.
func (g *Gateway) relayAddressFor(name string) (netip.Addr, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.grants.ports(name)) == 0 {
		g.denials.record(endpoint{name: name}, errNotAllowed)
		return netip.Addr{}, errNotAllowed
	}
	s := g.relayAddresses[name]
	if s == nil {
		s = &relayAddress{name: name, addr: g.nextRelayAddress(), listeners: map[uint16]net.Listener{}}
		g.relayAddresses[name] = s
	}
	s.lastUsed = time.Now()
	err := g.listenFor(s)
	if len(s.listeners) == 0 {
		g.dropRelayAddress(s)
	}
	return s.addr, err
}

// The methods below need g.mu.

// nextRelayAddress goes round the whole range before it repeats itself, so
// a client that cached a recycled address is refused, not sent to another host.
func (g *Gateway) nextRelayAddress() netip.Addr {
	taken := func(s *relayAddress) bool { return s.addr == g.lastRelayAddress }
	live := slices.Collect(maps.Values(g.relayAddresses))
	for {
		if g.lastRelayAddress = g.lastRelayAddress.Next(); !relayAddressRange.Contains(g.lastRelayAddress) {
			g.lastRelayAddress = relayAddressRange.Addr().Next()
		}
		if !slices.ContainsFunc(live, taken) {
			return g.lastRelayAddress
		}
	}
}

// listenFor opens the listeners that s lacks, and fails if s is unfit to hand out.
//
// Where a server in the workspace has the port on 0.0.0.0, it would get the
// connections meant for the real host: think of a database. That is tolerated
// for 80 and 443 only, where one local web server would block every name.
func (g *Gateway) listenFor(s *relayAddress) error {
	var failure error
	unfit := false
	for _, port := range g.grants.ports(s.name) {
		if s.listeners[port] != nil {
			continue
		}
		if err := g.listenOn(s, port); err != nil {
			g.denials.record(endpoint{s.name, port}, explainRelayAddress(port, err))
			failure = err
			unfit = unfit || !slices.Contains(netrule.DefaultPorts, port)
		}
	}
	if unfit || len(s.listeners) == 0 {
		return failure
	}
	return nil
}

func (g *Gateway) listenOn(s *relayAddress, port uint16) error {
	g.makeRoomFor(s)
	// With SO_REUSEPORT, a server that sets it too can still bind 0.0.0.0.
	listener, err := g.socket.listen(netip.AddrPortFrom(s.addr, port), unix.SO_REUSEADDR, unix.SO_REUSEPORT)
	if err != nil {
		return err
	}
	s.listeners[port] = listener
	e := endpoint{s.name, port}
	g.serve(listener, service{
		endpoint: e,
		covered:  func(p grants) bool { return p.allows(e) },
		handle:   func(ctx context.Context, c *connection) { g.relayUpstream(ctx, c, e) },
	})
	return nil
}

func explainRelayAddress(port uint16, err error) refusal {
	if errors.Is(err, unix.EADDRINUSE) {
		return refusal(fmt.Sprintf("a server in the workspace listens on port %d of every address; bind it to 127.0.0.1, or move it to another port", port))
	}
	return refusal(fmt.Sprintf("cannot listen for it in the workspace: %v", err))
}

// makeRoomFor recycles the relay address that was idle longest, if s needs its place.
// Established connections do not depend on the listeners, and carry on.
func (g *Gateway) makeRoomFor(s *relayAddress) {
	var oldest *relayAddress
	listeners := 0
	for _, other := range g.relayAddresses {
		listeners += len(other.listeners)
		if other != s && (oldest == nil || other.lastUsed.Before(oldest.lastUsed)) {
			oldest = other
		}
	}
	if listeners >= maxRelayAddressListeners && oldest != nil {
		g.dropRelayAddress(oldest)
	}
}

// extendRelayAddresses opens new ports for the names whose addresses clients may have cached.
func (g *Gateway) extendRelayAddresses() {
	for _, s := range g.relayAddresses {
		_ = g.listenFor(s) // recorded as a denial, and tried again at the next lookup
	}
}

func (g *Gateway) pruneRelayAddresses() {
	for _, s := range g.relayAddresses {
		allowed := g.grants.ports(s.name)
		for port, listener := range s.listeners {
			if !slices.Contains(allowed, port) {
				_ = listener.Close()
				delete(s.listeners, port)
			}
		}
		if len(s.listeners) == 0 {
			g.dropRelayAddress(s)
		}
	}
}

func (g *Gateway) dropRelayAddress(s *relayAddress) {
	closeAll(slices.Collect(maps.Values(s.listeners)))
	delete(g.relayAddresses, s.name)
}
