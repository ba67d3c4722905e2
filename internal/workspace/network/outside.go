package network

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"net/netip"
	"time"
)

// attemptDelay is how long one address is tried alone (RFC 8305).
const attemptDelay = 250 * time.Millisecond

// outside is the network as the host sees it.
type outside struct {
	lookup       func(ctx context.Context, name string) ([]netip.Addr, error)
	dial         dialFunc
	ownAddresses func() ([]netip.Addr, error)
	// aliases are the loopback addresses that /etc/hosts has for a name, and serves is about the host's loopback.
	aliases    func(name string) []netip.Addr
	serves     func(port uint16) bool
	proxyRoots *x509.CertPool // nil for the system's
}

type dialFunc func(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error)

func hostNetwork() outside {
	return outside{
		lookup: func(ctx context.Context, name string) ([]netip.Addr, error) {
			return net.DefaultResolver.LookupNetIP(ctx, "ip", name)
		},
		dial: func(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
			return new(net.Dialer).DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
		},
		ownAddresses: interfaceAddresses,
		aliases:      loopbackAliases,
		serves:       hostListeners(),
	}
}

func interfaceAddresses() ([]netip.Addr, error) {
	networks, err := net.InterfaceAddrs()
	var addrs []netip.Addr
	for _, network := range networks {
		if prefix, err := netip.ParsePrefix(network.String()); err == nil {
			addrs = append(addrs, prefix.Addr())
		}
	}
	return addrs, err
}

// first connects to whichever of addrs answers first. Each gets a head start
// over the next, so that an address that drops packets costs little.
func (dial dialFunc) first(ctx context.Context, addrs []netip.Addr, port uint16) (*net.TCPConn, netip.Addr, error) {
	type attempt struct {
		conn *net.TCPConn
		addr netip.Addr
		err  error
	}
	ctx, cancel := context.WithCancel(ctx)
	attempts := make(chan attempt)
	running := 0
	defer func() {
		cancel()
		for range running {
			if late := <-attempts; late.err == nil {
				_ = late.conn.Close()
			}
		}
	}()

	err := errors.New("no address to connect to")
	for len(addrs) > 0 || running > 0 {
		var headStart <-chan time.Time
		if len(addrs) > 0 {
			addr := addrs[0].Unmap()
			addrs = addrs[1:]
			running++
			headStart = time.After(attemptDelay)
			go func() {
				conn, err := dial(ctx, netip.AddrPortFrom(addr, port))
				attempts <- attempt{conn, addr, err}
			}()
		}
		select {
		case <-headStart:
		case result := <-attempts:
			running--
			if result.err == nil {
				return result.conn, result.addr, nil
			}
			err = result.err
		}
	}
	return nil, netip.Addr{}, err
}
