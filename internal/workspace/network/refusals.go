package network

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// The kernel refuses a connection to a port without a listener, and tells nobody. So the gateway
// looks on with a raw socket, whose filter passes only the packet that says so.

// refusalFilter matches RST and ACK with sequence number 0. X is the offset of the TCP header.
var refusalFilter = []unix.SockFilter{
	{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_IND, K: 13},
	{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0x14, Jf: 3},
	{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_IND, K: 4},
	{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: 0, Jf: 1},
	{Code: unix.BPF_RET | unix.BPF_K, K: maxRefusal},
	{Code: unix.BPF_RET | unix.BPF_K, K: 0},
}

const maxRefusal = 128

// A lookout is the raw socket of one address family.
type lookout struct {
	file *os.File
	raw  syscall.RawConn
	// reading lets Flush wait for a packet that has been read, and not yet dealt with.
	reading sync.Mutex
}

// startLookouts only improves messages, so it may fail.
func (g *Gateway) startLookouts() {
	// An IPv4 socket gets the IP header too.
	for domain, header := range map[int]unix.SockFilter{unix.AF_INET: {Code: unix.BPF_LDX | unix.BPF_B | unix.BPF_MSH}, unix.AF_INET6: {Code: unix.BPF_LDX | unix.BPF_IMM}} {
		file, err := g.socket(domain, unix.SOCK_RAW)
		if err != nil {
			continue
		}
		l, filter := &lookout{file: file}, append([]unix.SockFilter{header}, refusalFilter...)
		l.raw, _ = file.SyscallConn()
		_ = l.raw.Control(func(fd uintptr) {
			err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]})
		})
		if err != nil {
			_ = file.Close()
			continue
		}
		g.lookouts, g.resolver = append(g.lookouts, l), append(g.resolver, file)
		g.workers.Go(func() {
			_ = l.raw.Read(func(fd uintptr) bool {
				for !g.readRefusals(l, int(fd)) {
					if g.isClosed() {
						return true
					}
				}
				return false
			})
		})
	}
}

// Flush returns once the observer has heard of the connections that the kernel has refused.
func (g *Gateway) Flush() {
	for _, l := range g.lookouts {
		_ = l.raw.Control(func(fd uintptr) { g.readRefusals(l, int(fd)) })
	}
}

func (g *Gateway) isClosed() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.closed
}

// readRefusals reports whether it has read all. It stops short in a port scan.
func (g *Gateway) readRefusals(l *lookout, fd int) bool {
	l.reading.Lock()
	defer l.reading.Unlock()
	var packet [maxRefusal]byte
	for range 64 {
		n, from, err := unix.Recvfrom(fd, packet[:], 0)
		if err != nil {
			return !errors.Is(err, unix.EINTR)
		}
		switch from := from.(type) {
		case *unix.SockaddrInet4:
			if header := int(packet[0]&0xf) * 4; n >= header+2 {
				g.refused(netip.AddrFrom4(from.Addr), binary.BigEndian.Uint16(packet[header:]))
			}
		case *unix.SockaddrInet6:
			g.refused(netip.AddrFrom16(from.Addr), binary.BigEndian.Uint16(packet[:]))
		}
	}
	return false
}

// refused is told of an address at which nothing listened.
func (g *Gateway) refused(addr netip.Addr, port uint16) {
	g.mu.Lock()
	e, isForwarded := endpoint{port: port}, g.forwards[forward{port, true}] != nil || g.forwards[forward{port, false}] != nil
	for _, s := range g.relayAddresses {
		if s.addr == addr && !g.grants.allows(endpoint{s.name, port}) {
			e.name = s.name
		}
	}
	g.mu.Unlock()
	switch {
	case e.name != "":
		g.deny(e, errPortNotAllowed, Client{})
	case !relayAddressRange.Contains(addr) && !isForwarded && g.outside.serves(port):
		g.deny(endpoint{"localhost", port}, refusal(fmt.Sprintf("nothing in the sandbox listens there, but the host does; to reach that, add --host-port %d, or host_ports = [%[1]d] to the config", port)), Client{})
	}
}
