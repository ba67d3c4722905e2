package network

import (
	"context"
	"net"
	"net/netip"
	"testing"
)

func TestAddressRules(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:443", echo)
	for _, c := range []struct {
		name           string
		rules, answers []string
		dialled, fix   string
	}{
		{"wildcard, public", []string{"*.test"}, []string{publicAddress}, publicAddress, ""},
		{"any host, public", []string{"*"}, []string{"::ffff:" + publicAddress}, publicAddress, ""},
		{"wildcard, mixed", []string{"*"}, []string{privateAddress, publicAddress}, publicAddress, ""},
		{"exact, private", []string{"*", "a.test"}, []string{privateAddress}, privateAddress, ""},
		{"wildcard, private", []string{"*.test"}, []string{privateAddress}, "", "--allow a.test:443"},
		{"wildcard, the host itself", []string{"*"}, []string{ownAddress}, "", "--allow a.test:443"},
		{"exact on another port", []string{"*", "a.test:22"}, []string{privateAddress}, "", "--allow a.test:443"},
		{"exact, loopback", []string{"a.test"}, []string{"::ffff:127.0.0.1"}, "", "--add-host a.test:127.0.0.1"},
		{"exact, link-local", []string{"a.test"}, []string{"169.254.1.1"}, "", "--add-host a.test:169.254.1.1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t, map[string][]string{"a.test": c.answers})
			f.allow(c.rules...)
			query := "a.test."
			if c.rules[len(c.rules)-1] == "a.test" {
				query = "a.test"
			}
			if c.fix == "" {
				wantEcho(t, connect(t, f.inside, f.relayAddress("a.test", 443)))
				f.wantOutside([]string{query}, []string{c.dialled + ":443"})
				return
			}
			wantReset(t, f.inside, f.relayAddress("a.test", 443))
			f.wantDenial("a.test", 443, c.fix)
			f.wantOutside([]string{query}, nil)
		})
	}
}

func TestEveryConnectionIsCheckedAnew(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:443", echo)
	f := newFixture(t, map[string][]string{"a.test": {publicAddress}})
	f.allow("*")
	address := f.relayAddress("a.test", 443)
	wantEcho(t, connect(t, f.inside, address))

	f.mu.Lock()
	f.names["a.test"] = []string{privateAddress}
	f.mu.Unlock()
	wantReset(t, f.inside, address)
	f.wantOutside([]string{"a.test.", "a.test."}, []string{publicAddress + ":443"})
}

func TestConnectionEndsWithTheGrantThatItsAddressNeeded(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:443", echo)
	f := newFixture(t, map[string][]string{"private.test": {privateAddress}, "public.test": {publicAddress}})
	f.allow("*")
	revokeExact, revokeMapping := f.allow("private.test", "public.test"), f.mapHosts("mapped.test:127.0.0.1")
	conns := map[string]net.Conn{}
	for _, name := range []string{"private.test", "public.test", "mapped.test"} {
		conns[name] = connect(t, f.inside, f.relayAddress(name, 443))
		wantEcho(t, conns[name])
	}

	revokeExact()
	wantCut(t, conns["private.test"])
	wantEcho(t, conns["mapped.test"])
	revokeMapping()
	wantCut(t, conns["mapped.test"])
	wantEcho(t, conns["public.test"])
}

func TestRevokeDuringALookup(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:443", echo)
	f := newFixture(t, map[string][]string{"a.test": {privateAddress}})
	var revoke func()
	f.outside.lookup = func(ctx context.Context, name string) ([]netip.Addr, error) {
		revoke()
		return f.fakeLookup(ctx, name)
	}
	revoke = f.allow("a.test")
	f.allow("*")
	wantReset(t, f.inside, f.relayAddress("a.test", 443))
}

func TestFailedDialResets(t *testing.T) {
	f := newFixture(t, map[string][]string{"down.test": {publicAddress}})
	f.allow("*.test")
	wantReset(t, f.inside, f.relayAddress("down.test", 443))
	wantReset(t, f.inside, f.relayAddress("unknown.test", 443))
}

func TestSilentAddressIsOvertaken(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:443", echo)
	var dial dialFunc = func(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
		if addr.Addr().Is6() {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		return onHost.dial(ctx, addr)
	}
	conn, addr, err := dial.first(t.Context(), []netip.Addr{loopback6, loopback4}, 443)
	if err != nil || addr != loopback4 {
		t.Fatalf("connected to %v, %v", addr, err)
	}
	check(t, conn.Close())
}

func TestInterfaceAddresses(t *testing.T) {
	if addrs, err := interfaceAddresses(); err != nil || len(addrs) == 0 || addrs[0] != loopback4 {
		t.Errorf("got %v, %v; want %v first", addrs, err, loopback4)
	}
}
