package network

import (
	"net/netip"
	"slices"

	"opencode-pty-supervisor/internal/policy/netrule"
)

func forwardsOf(g *netrule.Grant) []forward {
	var forwards []forward
	for _, port := range g.Publish {
		forwards = append(forwards, forward{port: port, published: true})
	}
	for _, port := range g.HostPorts {
		forwards = append(forwards, forward{port: port})
	}
	return forwards
}

// grants are those in force, oldest first. They decide and never act.
type grants []*netrule.Grant

// An endpoint is a normalized name and a port.
type endpoint struct {
	name string
	port uint16
}

// ports returns the ports on which name is allowed, in order.
func (gs grants) ports(name string) []uint16 {
	var ports []uint16
	for _, grant := range gs {
		for _, rule := range grant.Allow {
			if rule.Matches(name) {
				ports = append(ports, rule.Ports()...)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// reach returns the most guarded scope that the rules let e resolve to.
func (gs grants) reach(e endpoint) scope {
	reach := scopeNone
	for _, grant := range gs {
		for _, rule := range grant.Allow {
			if !rule.Matches(e.name) || !slices.Contains(rule.Ports(), e.port) {
				continue
			}
			if !rule.IsWildcard() {
				return scopePrivate
			}
			reach = scopePublic
		}
	}
	return reach
}

func (gs grants) allows(e endpoint) bool {
	return gs.reach(e) != scopeNone
}

func (gs grants) mapped(name string) (netip.Addr, bool) {
	for _, grant := range slices.Backward(gs) {
		for _, mapping := range slices.Backward(grant.Hosts) {
			if mapping.Name == name {
				return mapping.Addr, true
			}
		}
	}
	return netip.Addr{}, false
}

func (gs grants) hasMapping(m netrule.Mapping) bool {
	return slices.ContainsFunc(gs, func(grant *netrule.Grant) bool { return slices.Contains(grant.Hosts, m) })
}

func (gs grants) hasForward(f forward) bool {
	return slices.ContainsFunc(gs, func(grant *netrule.Grant) bool { return slices.Contains(forwardsOf(grant), f) })
}

func (gs grants) proxy() *netrule.Proxy {
	for _, grant := range slices.Backward(gs) {
		if grant.Proxy != nil {
			return grant.Proxy
		}
	}
	return nil
}
