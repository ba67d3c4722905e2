package network

import (
	"net"
	"net/netip"
	"os"
	"slices"
)

// This file lets the supervisor offer a service of its own on the workspace's loopback.

// Listen returns a listener on a free port, for the caller to close.
func (g *Gateway) Listen() (net.Listener, error) {
	return g.socket.listen(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0))
}

// PeerTest returns a test for whether a process, given by its directory under /proc, has the other
// end of an accepted connection. It compares both addresses, since a neighbour can bind the same port.
func PeerTest(conn net.Conn) func(process string) bool {
	ours, theirs := conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	tables := map[string]map[string]socket{}
	return func(process string) bool {
		namespace, _ := os.Readlink(process + "/ns/net")
		return slices.ContainsFunc(socketInodes(process), func(inode string) bool {
			if len(tables[namespace]) == 0 {
				tables[namespace] = sockets(process, "tcp")
			}
			s := tables[namespace][inode]
			return s.addr == theirs && s.peer == ours
		})
	}
}
