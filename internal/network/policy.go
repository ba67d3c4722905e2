package network

import (
	"net/netip"
	"slices"
)

// A Grant is access that is added to a workspace, and later revoked, as a whole.
// Every part of it serves all the workspace's sessions. Where grants map one
// name differently, or name different proxies, the newest wins.
type Grant struct {
	Allow     []Rule
	Hosts     []Mapping
	Publish   []uint16 // ports of the workspace to expose on the host's loopback
	HostPorts []uint16 // ports of the host's loopback to expose in the workspace
	Proxy     *Proxy   // carries connections to every allowed name that is not mapped
}

func (g Grant) empty() bool {
	return len(g.Allow)+len(g.Hosts)+len(g.Publish)+len(g.HostPorts) == 0 && g.Proxy == nil
}

func (g Grant) clone() *Grant {
	g.Allow, g.Hosts = slices.Clone(g.Allow), slices.Clone(g.Hosts)
	g.Publish, g.HostPorts = slices.Clone(g.Publish), slices.Clone(g.HostPorts)
	return &g
}

func (g Grant) forwards() []forward {
	var forwards []forward
	for _, port := range g.Publish {
		forwards = append(forwards, forward{port: port, published: true})
	}
	for _, port := range g.HostPorts {
		forwards = append(forwards, forward{port: port})
	}
	return forwards
}

// A policy is the grants in force, oldest first. It decides and never acts.
type policy []*Grant

// An endpoint is a normalized name and a port.
type endpoint struct {
	name string
	port uint16
}

// ports returns the ports on which name is allowed, in order.
func (p policy) ports(name string) []uint16 {
	var ports []uint16
	for _, grant := range p {
		for _, rule := range grant.Allow {
			if rule.matches(name) {
				ports = append(ports, rule.ports()...)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// reach returns the most guarded scope that the rules let e resolve to.
func (p policy) reach(e endpoint) scope {
	reach := scopeNone
	for _, grant := range p {
		for _, rule := range grant.Allow {
			if !rule.matches(e.name) || !slices.Contains(rule.ports(), e.port) {
				continue
			}
			if rule.pattern == e.name {
				return scopePrivate
			}
			reach = scopePublic
		}
	}
	return reach
}

func (p policy) allows(e endpoint) bool {
	return p.reach(e) != scopeNone
}

func (p policy) mapped(name string) (netip.Addr, bool) {
	for _, grant := range slices.Backward(p) {
		for _, mapping := range slices.Backward(grant.Hosts) {
			if mapping.name == name {
				return mapping.addr, true
			}
		}
	}
	return netip.Addr{}, false
}

func (p policy) hasMapping(m Mapping) bool {
	return slices.ContainsFunc(p, func(grant *Grant) bool { return slices.Contains(grant.Hosts, m) })
}

func (p policy) hasForward(f forward) bool {
	return slices.ContainsFunc(p, func(grant *Grant) bool { return slices.Contains(grant.forwards(), f) })
}

func (p policy) proxy() *Proxy {
	for _, grant := range slices.Backward(p) {
		if grant.Proxy != nil {
			return grant.Proxy
		}
	}
	return nil
}
