package network

import (
	"flag"
	"net/netip"
	"testing"

	"pgregory.net/rapid"
)

// checkProperty uses a fixed seed, unless -rapid.seed gives another.
func checkProperty(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		check(t, seed.Set("1"))
	}
	rapid.Check(t, property)
}

func TestScopeOf(t *testing.T) {
	own := parseAll(t, netip.ParseAddr, []string{ownAddress, "2001:db8::1", "127.0.0.1"})
	for want, addresses := range map[scope][]string{
		scopePublic:  {publicAddress, "172.32.0.1", "100.128.0.1", "2001:db8::2"},
		scopePrivate: {privateAddress, "172.31.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", ownAddress, "::ffff:" + ownAddress, "2001:db8::1"},
		scopeLocal:   {"127.0.0.1", "0.0.0.0", "0.1.2.3", "169.254.1.1", "224.0.0.1", "255.255.255.255", "::", "::1", "::10.1.2.3", "fe80::1%lo", "ff02::1", "2001::1", "64:ff9b:1::1"},
	} {
		for _, addr := range parseAll(t, netip.ParseAddr, addresses) {
			if got := scopeOf(addr, own); got != want {
				t.Errorf("%s has scope %d, want %d", addr, got, want)
			}
		}
	}
}

func TestEmbeddingKeepsTheScope(t *testing.T) {
	checkProperty(t, func(rt *rapid.T) {
		first := rapid.SampledFrom([]byte{0, 10, 100, 127, 169, 172, 192, 203, 224}).Draw(rt, "first")
		v4 := append([]byte{first}, rapid.SliceOfN(rapid.Byte(), 3, 3).Draw(rt, "rest")...)
		want := scopeOf(netip.AddrFrom4([4]byte(v4)), nil)
		for prefix, offset := range map[string]int{"::ffff:0:0": 12, "64:ff9b::": 12, "2002::": 2} {
			v6 := netip.MustParseAddr(prefix).As16()
			copy(v6[offset:], v4)
			if got := scopeOf(netip.AddrFrom16(v6), nil); got != want {
				rt.Fatalf("%v under %s has scope %d, want %d", v4, prefix, got, want)
			}
		}
	})
}
