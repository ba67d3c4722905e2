package network

import (
	"net/netip"
	"slices"
)

// A scope says how much an address is guarded. A rule that reaches one scope
// also reaches those before it.
type scope int

const (
	scopeNone    scope = iota // no address; the reach of a name without a rule
	scopePublic               // any rule
	scopePrivate              // a rule that lists the name exactly
	scopeLocal                // only a mapping
)

// addressScopes is searched in order. What it leaves out is scopeLocal: IPv6
// loopback, link-local, multicast, and translation prefixes of unknown layout.
var addressScopes = []struct {
	prefix netip.Prefix
	scope  scope
}{
	{netip.MustParsePrefix("0.0.0.0/8"), scopeLocal}, // Linux connects 0.0.0.0 to loopback
	{netip.MustParsePrefix("127.0.0.0/8"), scopeLocal},
	{netip.MustParsePrefix("169.254.0.0/16"), scopeLocal},
	{netip.MustParsePrefix("224.0.0.0/4"), scopeLocal},
	{netip.MustParsePrefix("255.255.255.255/32"), scopeLocal},
	{netip.MustParsePrefix("2001::/32"), scopeLocal}, // Teredo hides an IPv4 address

	// Cloud metadata services that are not link-local.
	{netip.MustParsePrefix("100.100.100.200/32"), scopeLocal},
	{netip.MustParsePrefix("168.63.129.16/32"), scopeLocal},
	{netip.MustParsePrefix("192.0.0.0/24"), scopeLocal},
	{netip.MustParsePrefix("fd00:ec2::/32"), scopeLocal},
	{netip.MustParsePrefix("fd20:ce::254/128"), scopeLocal},

	{netip.MustParsePrefix("10.0.0.0/8"), scopePrivate},
	{netip.MustParsePrefix("100.64.0.0/10"), scopePrivate}, // carrier-grade NAT, and mesh VPNs
	{netip.MustParsePrefix("172.16.0.0/12"), scopePrivate},
	{netip.MustParsePrefix("192.168.0.0/16"), scopePrivate},
	{netip.MustParsePrefix("198.18.0.0/15"), scopePrivate}, // for benchmarks, but used inside sites
	{netip.MustParsePrefix("240.0.0.0/4"), scopePrivate},   // reserved, but used inside sites
	{netip.MustParsePrefix("fc00::/7"), scopePrivate},
	{netip.MustParsePrefix("fec0::/10"), scopePrivate},

	{netip.MustParsePrefix("0.0.0.0/0"), scopePublic},
	{netip.MustParsePrefix("2000::/3"), scopePublic},
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
)

// scopeOf classifies addr on a host whose interfaces have the addresses own.
func scopeOf(addr netip.Addr, own []netip.Addr) scope {
	addr = addr.WithZone("")
	target := embeddedIPv4(addr)
	for _, entry := range addressScopes {
		if !entry.prefix.Contains(target) {
			continue
		}
		if slices.Contains(own, addr) || slices.Contains(own, target) {
			return max(entry.scope, scopePrivate)
		}
		return entry.scope
	}
	return scopeLocal
}

// embeddedIPv4 returns the IPv4 address that packets for addr end up at, or else addr.
func embeddedIPv4(addr netip.Addr) netip.Addr {
	bytes := addr.As16()
	switch {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(bytes[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(bytes[2:6]))
	}
	return addr.Unmap()
}
