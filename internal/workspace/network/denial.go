package network

import (
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const maxDenials = 128

// A Denial is a lookup or a connection that the gateway refused.
type Denial struct {
	Host   string // safe to print, and to paste into a shell
	Port   uint16 // 0 if no rule allows Host: a lookup does not name a port
	Reason string // safe to print; it holds the fix, unless that is a rule
	Count  int
	Last   time.Time
}

// A refusal is an error that the user should hear about, as a Denial's Reason.
type refusal string

func (r refusal) Error() string { return string(r) }

const (
	errNotAllowed     = refusal("not allowed")
	errPortNotAllowed = refusal("the host is allowed, but not this port")
)

// Observe sets the function that is told of each denial, before the client is.
func (g *Gateway) Observe(observer func(Denial, Client)) { g.observer.Store(&observer) }

// deny must be called without g.mu.
func (g *Gateway) deny(e endpoint, reason refusal, client Client) {
	g.tell(g.denials.record(e, reason), client)
}

func (g *Gateway) tell(d Denial, client Client) {
	if observer := g.observer.Load(); observer != nil {
		(*observer)(d, client)
	}
}

func clientAt(addr net.Addr) Client {
	port, _ := netip.ParseAddrPort(addr.String())
	return Client{addr.Network(), port.Port()}
}

type denialLog struct {
	mu      sync.Mutex
	entries []Denial // oldest first, one for each host and port
}

func (d *denialLog) record(e endpoint, reason refusal) Denial {
	d.mu.Lock()
	defer d.mu.Unlock()

	denial := Denial{Host: e.name, Port: e.port, Reason: printable(string(reason)), Count: 1, Last: time.Now()}
	if i := slices.IndexFunc(d.entries, func(old Denial) bool { return old.Host == e.name && old.Port == e.port }); i >= 0 {
		denial.Count += d.entries[i].Count
		d.entries = slices.Delete(d.entries, i, i+1)
	}
	if len(d.entries) == maxDenials {
		d.entries = slices.Delete(d.entries, 0, 1)
	}
	d.entries = append(d.entries, denial)
	return denial
}

func (d *denialLog) since(t time.Time) []Denial {
	d.mu.Lock()
	defer d.mu.Unlock()

	first := slices.IndexFunc(d.entries, func(denial Denial) bool { return !denial.Last.Before(t) })
	if first < 0 {
		return nil
	}
	return slices.Clone(d.entries[first:])
}

// printable guards against text from a peer, such as the names in a proxy's certificate.
func printable(s string) string {
	return strings.Map(func(c rune) rune {
		if c < ' ' || c > '~' {
			return '?'
		}
		return c
	}, s)
}
