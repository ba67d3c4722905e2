package network

import (
	"bufio"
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
	tables := map[string]map[string]uint16{}
	for _, process := range processes {
		namespace, _ := os.Readlink(filepath.Join(process, "ns/net"))
		for _, inode := range socketInodes(process) {
			if tables[namespace] == nil {
				tables[namespace] = listeningSockets(process)
			}
			if port, ok := tables[namespace][inode]; ok {
				ports = append(ports, port)
			}
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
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

// listeningSockets maps inodes to ports, for the network namespace of process.
func listeningSockets(process string) map[string]uint16 {
	const localAddress, state, inode, listening = 1, 3, 9, "0A"

	ports := map[string]uint16{}
	for _, table := range []string{"net/tcp", "net/tcp6"} {
		file, err := os.Open(filepath.Join(process, table))
		if err != nil {
			continue
		}
		for lines := bufio.NewScanner(file); lines.Scan(); {
			fields := strings.Fields(lines.Text())
			if len(fields) <= inode || fields[state] != listening {
				continue
			}
			_, hex, _ := strings.Cut(fields[localAddress], ":")
			if port, err := strconv.ParseUint(hex, 16, 16); err == nil {
				ports[fields[inode]] = uint16(port)
			}
		}
		_ = file.Close()
	}
	return ports
}
