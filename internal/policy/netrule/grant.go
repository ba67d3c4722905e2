// Package netrule reads the network rules of the config and the command line. It
// opens no socket: package network acts on what is parsed here.
package netrule

import "slices"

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

// IsEmpty reports whether the grant adds nothing.
func (g Grant) IsEmpty() bool {
	return len(g.Allow)+len(g.Hosts)+len(g.Publish)+len(g.HostPorts) == 0 && g.Proxy == nil
}

// Clone returns a copy that shares no list with g.
func (g Grant) Clone() *Grant {
	g.Allow, g.Hosts = slices.Clone(g.Allow), slices.Clone(g.Hosts)
	g.Publish, g.HostPorts = slices.Clone(g.Publish), slices.Clone(g.HostPorts)
	return &g
}

// Routes say how allowed names are reached. They allow nothing themselves.
type Routes struct {
	Hosts []Mapping
	Proxy *Proxy
}
