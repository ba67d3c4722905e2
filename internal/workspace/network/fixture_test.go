package network

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/policy/netrule"

	"golang.org/x/sys/unix"
)

const (
	publicAddress  = "203.0.113.7"
	ownAddress     = "203.0.113.1"
	privateAddress = "10.1.2.3"
)

// A fixture is a gateway whose outside is pretended: names resolve from
// a table, and every dial lands on the same port of the test's own loopback.
type fixture struct {
	*Gateway
	t      testing.TB
	inside SocketFunc

	mu      sync.Mutex
	names   map[string][]string
	lookups []string
	dials   []string
}

func newFixture(t testing.TB, names map[string][]string) *fixture {
	return newFixtureIn(t, newNamespace(t), names)
}

func newFixtureIn(t testing.TB, inside SocketFunc, names map[string][]string) *fixture {
	f := &fixture{t: t, inside: inside, names: names}
	own := func() ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr(ownAddress)}, nil }
	aliases := func(name string) []netip.Addr {
		return parseHosts("127.0.0.1 Shop.test. # a.test\n0.0.0.0 ads.test\n")[name]
	}
	var err error
	f.Gateway, err = newGateway(inside, outside{lookup: f.fakeLookup, dial: f.fakeDial, ownAddresses: own, aliases: aliases, serves: hostListeners()})
	check(t, err)
	t.Cleanup(f.Close)
	return f
}

// newRealFixture dials for real, so it is for mappings and forwards to the test's own servers.
func newRealFixture(t testing.TB) *fixture {
	f := &fixture{t: t, inside: newNamespace(t)}
	var err error
	f.Gateway, err = NewGateway(f.inside)
	check(t, err)
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) fakeLookup(_ context.Context, name string) ([]netip.Addr, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lookups = append(f.lookups, name)
	if addrs := parseAll(f.t, netip.ParseAddr, f.names[strings.TrimSuffix(name, ".")]); addrs != nil {
		return addrs, nil
	}
	return nil, errors.New("no such host")
}

func (f *fixture) fakeDial(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
	f.mu.Lock()
	f.dials = append(f.dials, addr.String())
	f.mu.Unlock()
	return hostNetwork().dial(ctx, netip.AddrPortFrom(loopback4, addr.Port()))
}

func (f *fixture) wantOutside(lookups, dials []string) {
	f.t.Helper()
	f.mu.Lock()
	defer f.mu.Unlock()
	if !slices.Equal(f.lookups, lookups) || !slices.Equal(f.dials, dials) {
		f.t.Errorf("looked up %q and dialled %q, want %q and %q", f.lookups, f.dials, lookups, dials)
	}
}

func (f *fixture) grant(grant netrule.Grant) (revoke func()) {
	f.t.Helper()
	revoke, err := f.Grant(grant)
	check(f.t, err)
	return revoke
}

func (f *fixture) allow(rules ...string) (revoke func()) {
	f.t.Helper()
	return f.grant(netrule.Grant{Allow: parseAll(f.t, netrule.ParseRule, rules)})
}

func (f *fixture) mapHosts(mappings ...string) (revoke func()) {
	f.t.Helper()
	return f.grant(netrule.Grant{Hosts: parseAll(f.t, netrule.ParseMapping, mappings)})
}

// client is Go's resolver, asking the gateway from inside over UDP or TCP.
func (f *fixture) client(typ int) *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		file, err := f.inside.open(resolverAddress, typ, startConnect)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		return net.FileConn(file)
	}}
}

func (f *fixture) lookUp(name string) ([]netip.Addr, error) {
	return f.client(unix.SOCK_DGRAM).LookupNetIP(f.t.Context(), "ip", name+".")
}

func (f *fixture) relayAddress(name string, port uint16) string {
	f.t.Helper()
	addrs, err := f.lookUp(name)
	if err != nil || len(addrs) != 1 || !relayAddressRange.Contains(addrs[0]) {
		f.t.Fatalf("%s resolves to %v, %v; want one relay address", name, addrs, err)
	}
	return netip.AddrPortFrom(addrs[0], port).String()
}

func (f *fixture) wantDenial(host string, port uint16, reason string) {
	f.t.Helper()
	denials := f.Denials(time.Time{})
	if len(denials) != 1 || denials[0].Host != host || denials[0].Port != port || !strings.Contains(denials[0].Reason, reason) {
		f.t.Errorf("denials are %+v, want only %s:%d with %q", denials, host, port, reason)
	}
}

// onHost makes sockets in the namespace that plays the host.
var onHost SocketFunc = func(domain, typ int) (*os.File, error) {
	fd, err := unix.Socket(domain, typ|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "socket"), nil
}

func startServer(t testing.TB, side SocketFunc, address string, handle func(*net.TCPConn)) {
	t.Helper()
	listener, err := side.listen(netip.MustParseAddrPort(address), unix.SO_REUSEADDR)
	check(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn.(*net.TCPConn))
			}()
		}
	}()
}

func echo(conn *net.TCPConn) { echoStream(conn) }

// echoStream hides ReadFrom and WriteTo, so that it holds no splice pipes.
func echoStream(conn io.ReadWriter) {
	_, _ = io.Copy(struct{ io.Writer }{conn}, struct{ io.Reader }{conn})
}

func connect(t testing.TB, side SocketFunc, address string) *net.TCPConn {
	t.Helper()
	conn, err := side.dial(t.Context(), netip.MustParseAddrPort(address))
	check(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func wantEcho(t testing.TB, conn net.Conn) {
	t.Helper()
	_, err := io.WriteString(conn, "ping")
	check(t, err)
	wantText(t, conn, "ping")
}

func wantText(t testing.TB, conn net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(conn, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func wantCut(t testing.TB, conn net.Conn) {
	t.Helper()
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, unix.ECONNRESET) {
		t.Fatalf("read gave %v, want a reset", err)
	}
}

// wantReset allows for a reset that arrives before connect returns.
func wantReset(t testing.TB, side SocketFunc, address string) {
	t.Helper()
	conn, err := side.dial(t.Context(), netip.MustParseAddrPort(address))
	if errors.Is(err, unix.ECONNRESET) {
		return
	}
	check(t, err)
	defer conn.Close()
	wantCut(t, conn)
}

func wantRefused(t testing.TB, side SocketFunc, address string) {
	t.Helper()
	if _, err := side.dial(t.Context(), netip.MustParseAddrPort(address)); !errors.Is(err, unix.ECONNREFUSED) {
		t.Fatalf("connecting to %s gave %v, want a refusal", address, err)
	}
}

func wantError(t testing.TB, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("error is %v, want one with %q", err, text)
	}
}

func needIPv6(t testing.TB) {
	t.Helper()
	listener, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		t.Skip("no IPv6:", err)
	}
	_ = listener.Close()
}

func parseAll[T any](t testing.TB, parse func(string) (T, error), texts []string) []T {
	t.Helper()
	var values []T
	for _, text := range texts {
		value, err := parse(text)
		check(t, err)
		values = append(values, value)
	}
	return values
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
