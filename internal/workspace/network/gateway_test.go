package network

import (
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"

	"opencode-pty-supervisor/internal/policy/netrule"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

// newLocalFixture maps a.test to the host's loopback, and returns its relay address for port 7000.
func newLocalFixture(t testing.TB) (f *fixture, address string) {
	f = newRealFixture(t)
	f.mapHosts("a.test:127.0.0.1")
	f.allow("a.test:7000")
	return f, f.relayAddress("a.test", 7000)
}

func TestOverlappingGrants(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:80", echo)
	f := newFixture(t, map[string][]string{"a.test": {publicAddress}})
	first, second := f.allow("a.test"), f.allow("a.test")
	address := f.relayAddress("a.test", 80)
	conn := connect(t, f.inside, address)

	first()
	first()
	wantEcho(t, conn)
	second()
	wantCut(t, conn)
	wantRefused(t, f.inside, address)
}

func TestLaterGrantOpensAPortOnACachedAddress(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:22", echo)
	f := newFixture(t, map[string][]string{"a.test": {publicAddress}})
	f.allow("a.test")
	address := f.relayAddress("a.test", 22)
	wantRefused(t, f.inside, address)
	f.Flush()
	f.wantDenial("a.test", 22, "not this port")
	f.wantOutside(nil, nil)

	revoke := f.allow("a.test:22")
	wantEcho(t, connect(t, f.inside, address))
	revoke()
	wantRefused(t, f.inside, address)
}

func TestRelayAddressesAreRecycled(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:443", echo)
	f := newFixture(t, map[string][]string{"old.test": {publicAddress}})
	f.allow("*.test")
	old := f.relayAddress("old.test", 443)
	conn := connect(t, f.inside, old)
	wantEcho(t, conn)

	before := len(socketInodes("/proc/self"))
	for i := range maxRelayAddressListeners {
		_, err := f.relayAddressFor(fmt.Sprintf("host%d.test", i))
		check(t, err)
	}
	if grown := len(socketInodes("/proc/self")) - before; grown > maxRelayAddressListeners {
		t.Errorf("lookups cost %d sockets", grown)
	}
	wantEcho(t, conn)
	wantRefused(t, f.inside, old)
	wantEcho(t, connect(t, f.inside, f.relayAddress("old.test", 443)))
}

func TestConnectionsAreBounded(t *testing.T) {
	var limit unix.Rlimit
	check(t, unix.Getrlimit(unix.RLIMIT_NOFILE, &limit))
	if limit.Cur < 5*maxConnections {
		t.Skip("too few descriptors for both ends of every connection")
	}
	startServer(t, onHost, "127.0.0.1:7000", echo)
	f, address := newLocalFixture(t)
	for range maxConnections {
		wantEcho(t, connect(t, f.inside, address))
	}
	wantReset(t, f.inside, address)
	f.wantDenial("a.test", 7000, "connections open")

	if fds, _ := os.ReadDir("/proc/self/fd"); len(fds) > 5*maxConnections {
		t.Errorf("%d descriptors are open: idle connections hold pipes", len(fds))
	}
}

func TestServerOnEveryAddress(t *testing.T) {
	t.Run("is not mistaken for the allowed host", func(t *testing.T) {
		f := newFixture(t, nil)
		startServer(t, f.inside, "0.0.0.0:5432", echo)
		f.allow("db.test", "db.test:5432")
		if addrs, err := f.lookUp("db.test"); err == nil {
			t.Errorf("db.test resolves to %v", addrs)
		}
		f.wantDenial("db.test", 5432, "bind it to 127.0.0.1")
	})
	t.Run("on port 80 leaves 443 working", func(t *testing.T) {
		startServer(t, onHost, "127.0.0.1:443", echo)
		f := newFixture(t, map[string][]string{"a.test": {publicAddress}})
		startServer(t, f.inside, "0.0.0.0:80", echo)
		f.allow("a.test")
		wantEcho(t, connect(t, f.inside, f.relayAddress("a.test", 443)))
		f.wantDenial("a.test", 80, "bind it to 127.0.0.1")
	})
	t.Run("can start later with SO_REUSEPORT", func(t *testing.T) {
		startServer(t, onHost, "127.0.0.1:7000", echo)
		f, address := newLocalFixture(t)
		listener, err := f.inside.listen(netip.MustParseAddrPort("0.0.0.0:7000"), unix.SO_REUSEPORT)
		check(t, err)
		defer listener.Close()
		wantEcho(t, connect(t, f.inside, address))
	})
}

func TestPublishedFollowsTheGrants(t *testing.T) {
	inside := newNamespace(t)
	ports := rapid.SliceOfN(rapid.Uint16Range(7000, 7004), 0, 2)
	checkProperty(t, func(rt *rapid.T) {
		g, err := NewGateway(inside)
		check(t, err)
		defer g.Close()
		var grants []netrule.Grant
		var revokes []func()
		inForce := func() (published, host []uint16) {
			for _, grant := range grants {
				published, host = append(published, grant.Publish...), append(host, grant.HostPorts...)
			}
			slices.Sort(published)
			return slices.Compact(published), host
		}
		for range 10 {
			grants = append(grants, netrule.Grant{Publish: ports.Draw(rt, "publish"), HostPorts: ports.Draw(rt, "host")})
			published, host := inForce()
			loops := slices.ContainsFunc(host, func(port uint16) bool { return slices.Contains(published, port) })
			revoke, err := g.Grant(grants[len(grants)-1])
			if (err != nil) != loops {
				rt.Fatalf("netrule.Grant gave %v; loop: %v", err, loops)
			}
			if loops {
				grants[len(grants)-1], revoke = netrule.Grant{}, func() {}
			}
			revokes = append(revokes, revoke)
			if i := rapid.IntRange(0, 9).Draw(rt, "revoke"); i < len(grants) {
				revokes[i]()
				grants[i] = netrule.Grant{}
			}
			if want, _ := inForce(); !slices.Equal(g.Published(), want) {
				rt.Fatalf("published %v, want %v", g.Published(), want)
			}
		}
	})
}

func TestCloseLeavesNothing(t *testing.T) {
	inside := newNamespace(t)
	listener, err := onHost.listen(netip.MustParseAddrPort("127.0.0.1:443"), unix.SO_REUSEADDR)
	check(t, err)
	defer listener.Close()
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	before := socketInodes("/proc/self")

	f := newFixtureIn(t, inside, map[string][]string{"a.test": {publicAddress}})
	grant := netrule.Grant{Allow: parseAll(t, netrule.ParseRule, []string{"*"}), Publish: []uint16{7000}, HostPorts: []uint16{7001}}
	revoke := f.grant(grant)
	idle, client := connect(t, inside, resolverAddress.String()), connect(t, inside, f.relayAddress("a.test", 443))
	server, err := listener.Accept()
	check(t, err)

	var racers sync.WaitGroup
	for range 8 {
		racers.Go(func() {
			if revoke, err := f.Grant(grant); err == nil {
				revoke()
			}
		})
	}
	f.Close()
	racers.Wait()
	revoke()
	_, err = f.Grant(grant)
	wantError(t, err, "ended")

	wantCut(t, client)
	closeAll([]stream{idle, client, server.(stream)})
	for _, inode := range socketInodes("/proc/self") {
		if !slices.Contains(before, inode) {
			t.Errorf("socket %s is still open", inode)
		}
	}
}

func TestResolverPortInUse(t *testing.T) {
	inside := newNamespace(t)
	startServer(t, inside, resolverAddress.String(), echo)
	_, err := NewGateway(inside)
	wantError(t, err, "address already in use")
}

func BenchmarkNewGateway(b *testing.B) {
	inside := newNamespace(b)
	for b.Loop() {
		g, err := NewGateway(inside)
		check(b, err)
		g.Close()
	}
}
