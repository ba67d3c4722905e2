// Package network is the only way in and out of a workspace's network namespace.
package network

import (
	"errors"
	"os"
	"time"
)

// A Grant is the access that one session, or one `opty allow`, adds to a workspace.
type Grant struct {
	Allow              []Rule
	Hosts              []Mapping
	Publish, HostPorts []uint16
	Proxy              *Proxy
}

// A SocketFunc creates a non-blocking, close-on-exec socket in the workspace's network namespace.
type SocketFunc func(domain, typ int) (*os.File, error)

// A Denial is a lookup or connection that was refused.
type Denial struct {
	Host   string
	Port   uint16
	Reason string
	Count  int
	Last   time.Time
}

// A Gateway serves one workspace.
type Gateway struct{}

// NewGateway returns a gateway that allows nothing.
func NewGateway(SocketFunc) (*Gateway, error) { return &Gateway{}, nil }

// Grant refuses every grant that asks for access.
func (g *Gateway) Grant(grant Grant) (revoke func(), err error) {
	if len(grant.Allow)+len(grant.Publish)+len(grant.HostPorts) > 0 {
		return nil, errors.ErrUnsupported
	}
	return func() {}, nil
}

// Denials returns the recent denials.
func (g *Gateway) Denials(since time.Time) []Denial { return nil }

// Published returns the published ports.
func (g *Gateway) Published() []uint16 { return nil }

// Close ends the gateway.
func (g *Gateway) Close() {}

// ListeningPorts returns the TCP ports that a session listens on.
func ListeningPorts(proc string) []uint16 { return nil }
