package network

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// ListeningPorts returns, in order, the TCP ports that some processes listen on, given
// their directories under /proc. A process that ends meanwhile is missed.
func ListeningPorts(processes []string) []uint16 {
	var ports []uint16
	// Reading a socket table is slow, and a session's processes mostly share one.
	tables := map[string]map[string]socket{}
	for _, process := range processes {
		namespace, _ := os.Readlink(filepath.Join(process, "ns/net"))
		for _, inode := range socketInodes(process) {
			if tables[namespace] == nil {
				tables[namespace] = sockets(process, "tcp")
			}
			if s := tables[namespace][inode]; s.listens {
				ports = append(ports, s.addr.Port())
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// A Client is the socket in the workspace that has asked for something. The zero one is unknown.
type Client struct {
	protocol string
	port     uint16
}

// Finder returns a function that picks the process which has the socket, or "".
func (c Client) Finder() func(processes []string) string {
	var table map[string]socket
	return func(processes []string) string {
		for _, process := range slices.Backward(processes) {
			if c.protocol == "" {
				break
			}
			for _, inode := range socketInodes(process) {
				if table == nil {
					table = sockets(process, c.protocol)
				}
				if s := table[inode]; s.addr.Port() == c.port && !s.listens {
					return process
				}
			}
		}
		return ""
	}
}

func socketInodes(process string) []string {
	var inodes []string
	fds, _ := os.ReadDir(filepath.Join(process, "fd"))
	for _, fd := range fds {
		target, _ := os.Readlink(filepath.Join(process, "fd", fd.Name()))
		if inode, ok := strings.CutPrefix(target, "socket:["); ok {
			inodes = append(inodes, strings.TrimSuffix(inode, "]"))
		}
	}
	return inodes
}

type socket struct {
	// addr is the local one.
	addr, peer netip.AddrPort
	listens    bool
}

// sockets returns those of a protocol by inode, for the network namespace of process.
func sockets(process, protocol string) map[string]socket {
	const localAddress, peerAddress, state, inode, listening = 1, 2, 3, 9, "0A"

	found := map[string]socket{}
	for _, table := range []string{protocol, protocol + "6"} {
		file, err := os.Open(filepath.Join(process, "net", table))
		if err != nil {
			continue
		}
		for lines := bufio.NewScanner(file); lines.Scan(); {
			if fields := strings.Fields(lines.Text()); len(fields) > inode {
				found[fields[inode]] = socket{parseTableAddress(fields[localAddress]), parseTableAddress(fields[peerAddress]), fields[state] == listening}
			}
		}
		_ = file.Close()
	}
	return found
}

// parseTableAddress reads one whose 32-bit words are in the machine's byte order.
func parseTableAddress(text string) netip.AddrPort {
	address, port, _ := strings.Cut(text, ":")
	words, _ := hex.DecodeString(address)
	for i := 0; i+4 <= len(words); i += 4 {
		binary.NativeEndian.PutUint32(words[i:], binary.BigEndian.Uint32(words[i:]))
	}
	addr, _ := netip.AddrFromSlice(words)
	number, _ := strconv.ParseUint(port, 16, 16)
	return netip.AddrPortFrom(addr.Unmap(), uint16(number))
}
