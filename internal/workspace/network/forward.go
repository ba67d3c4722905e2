package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

var (
	loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	loopback6 = netip.IPv6Loopback()
)

// A forward joins a port of the host's loopback to the same port of the workspace's.
type forward struct {
	port      uint16
	published bool // the server is in the workspace, not on the host
}

// openForwards may leave some open when it fails. It needs g.mu.
func (g *Gateway) openForwards(forwards []forward) error {
	for _, f := range forwards {
		if f.port == 0 {
			return errors.New("port 0 cannot be forwarded; choose one from 1 to 65535")
		}
		if g.forwards[forward{f.port, !f.published}] != nil {
			return fmt.Errorf("port %d cannot be both published and a host port of one workspace, as each would lead to the other; drop --publish or --host-port", f.port)
		}
		if g.forwards[f] != nil {
			continue
		}
		if err := g.openForward(f); err != nil {
			return f.explain(err)
		}
	}
	return nil
}

func (g *Gateway) openForward(f forward) error {
	listen := func(addr netip.AddrPort) (net.Listener, error) { return g.socket.listen(addr, unix.SO_REUSEADDR) }
	dial := g.outside.dial
	if f.published {
		listen = func(addr netip.AddrPort) (net.Listener, error) { return net.Listen("tcp", addr.String()) }
		dial = g.socket.dial
	}
	listeners, err := listenLoopback(listen, f.port)
	if err != nil {
		return err
	}
	g.forwards[f] = listeners
	for _, listener := range listeners {
		g.serve(listener, service{
			endpoint: endpoint{"localhost", f.port},
			covered:  func(p grants) bool { return p.hasForward(f) },
			handle:   func(ctx context.Context, c *connection) { relayToLoopback(ctx, c.conn, dial, f.port) },
		})
	}
	return nil
}

func listenLoopback(listen func(netip.AddrPort) (net.Listener, error), port uint16) ([]net.Listener, error) {
	v4, err := listen(netip.AddrPortFrom(loopback4, port))
	if err != nil {
		return nil, err
	}
	v6, err := listen(netip.AddrPortFrom(loopback6, port))
	switch {
	case errors.Is(err, unix.EADDRINUSE): // "localhost" would mean two different servers
		_ = v4.Close()
		return nil, err
	case err != nil: // IPv6 can be missing in several ways, each with its own errno
		return []net.Listener{v4}, nil
	}
	return []net.Listener{v4, v6}, nil
}

func relayToLoopback(ctx context.Context, client *net.TCPConn, dial dialFunc, port uint16) {
	dialCtx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	for _, addr := range []netip.Addr{loopback4, loopback6} {
		if server, err := dial(dialCtx, netip.AddrPortFrom(addr, port)); err == nil {
			relay(ctx, client, server)
			return
		}
	}
	reset(client)
}

func (f forward) explain(err error) error {
	inUse := errors.Is(err, unix.EADDRINUSE)
	switch {
	case f.published && inUse:
		return fmt.Errorf("cannot publish port %d: it is in use on the host; stop the program or workspace that has it (ss -ltnp shows which), or use another port", f.port)
	case f.published && errors.Is(err, unix.EACCES):
		return fmt.Errorf("cannot publish port %d: this user may not listen on it on the host; use a port from 1024 up", f.port)
	case f.published:
		return fmt.Errorf("cannot publish port %d: %w", f.port, err)
	case f.port == resolverAddress.Port():
		return fmt.Errorf("cannot reach host port %d: the workspace's resolver has that port; use --add-host NAME:127.0.0.1 --allow NAME:%[1]d", f.port)
	case inUse:
		return fmt.Errorf("cannot reach host port %d: a session of this workspace already listens on it; stop that session, or move its server to another port", f.port)
	}
	return fmt.Errorf("cannot reach host port %d: %w", f.port, err)
}

// pruneForwards closes the forwards that no grant covers. It needs g.mu.
func (g *Gateway) pruneForwards() {
	for f, listeners := range g.forwards {
		if !g.grants.hasForward(f) {
			stopListening(listeners)
			delete(g.forwards, f)
		}
	}
}

// stopListening frees a port at once. Closing alone would not while a child process that
// has yet to execute, such as a new workspace's, holds a copy of the descriptor.
func stopListening(listeners []net.Listener) {
	for _, listener := range listeners {
		if tcp, ok := listener.(*net.TCPListener); ok {
			raw, _ := tcp.SyscallConn()
			_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RD) })
		}
	}
	closeAll(listeners)
}
