package network

import (
	"net/netip"
	"os"
	"strings"
	"sync"
	"time"
)

// hostsFile has the names that /etc/hosts gives to loopback, for all gateways.
var hostsFile struct {
	sync.Mutex
	read  os.FileInfo
	names map[string][]netip.Addr
}

func loopbackAliases(name string) []netip.Addr {
	info, err := os.Stat("/etc/hosts")
	hostsFile.Lock()
	defer hostsFile.Unlock()
	if err != nil {
		return nil
	}
	if old := hostsFile.read; !os.SameFile(old, info) || !old.ModTime().Equal(info.ModTime()) || old.Size() != info.Size() {
		text, _ := os.ReadFile("/etc/hosts")
		hostsFile.read, hostsFile.names = info, parseHosts(string(text))
	}
	return hostsFile.names[name]
}

func parseHosts(text string) map[string][]netip.Addr {
	names := map[string][]netip.Addr{}
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "#")
		fields := append(strings.Fields(strings.ToLower(line)), "")
		if addr, err := netip.ParseAddr(fields[0]); err == nil && addr.IsLoopback() && !relayAddressRange.Contains(addr) {
			for _, name := range fields[1 : len(fields)-1] {
				name = strings.TrimSuffix(name, ".")
				names[name] = append(names[name], addr)
			}
		}
	}
	return names
}

// hostListeners returns a test for the ports that are served on the host's loopback. The kernel's
// table is slow to read, so reading it takes a tenth of the time at most.
func hostListeners() func(port uint16) bool {
	var mu sync.Mutex
	var ports map[uint16]bool
	var stale time.Time
	return func(port uint16) bool {
		mu.Lock()
		defer mu.Unlock()
		if began := time.Now(); began.After(stale) {
			ports = map[uint16]bool{}
			for _, s := range sockets("/proc/self", "tcp") {
				if s.listens && (s.addr.Addr().IsLoopback() || s.addr.Addr().IsUnspecified()) {
					ports[s.addr.Port()] = true
				}
			}
			stale = began.Add(10 * time.Since(began))
		}
		return ports[port]
	}
}
