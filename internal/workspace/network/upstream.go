package network

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/policy/netrule"
)

// proxiedLookupTimeout is short because behind a proxy, DNS may never answer.
const proxiedLookupTimeout = time.Second

// A route is what the policy said about an endpoint when a connection arrived.
type route struct {
	endpoint
	reach  scope
	mapped netip.Addr // invalid if the name has no mapping
	proxy  *netrule.Proxy
}

// An upstream is a connection to an allowed host, and the condition on which it was made.
type upstream struct {
	conn    stream
	covered func(grants) bool
}

// relayUpstream serves a connection to a relay address.
func (g *Gateway) relayUpstream(ctx context.Context, c *connection, e endpoint) {
	up, err := g.outside.connect(ctx, g.route(e))
	if err != nil {
		if reason, ok := errors.AsType[refusal](err); ok && ctx.Err() == nil {
			g.deny(e, reason, clientAt(c.conn.RemoteAddr()))
		}
		reset(c.conn)
		return
	}
	// The grant that the address needed may have gone while we connected.
	if !g.narrow(c, up.covered) {
		reset(up.conn)
		reset(c.conn)
		return
	}
	relay(ctx, c.conn, up.conn)
}

func (g *Gateway) route(e endpoint) route {
	g.mu.Lock()
	defer g.mu.Unlock()
	if s := g.relayAddresses[e.name]; s != nil {
		s.lastUsed = time.Now()
	}
	mapped, _ := g.grants.mapped(e.name)
	return route{endpoint: e, reach: g.grants.reach(e), mapped: mapped, proxy: g.grants.proxy()}
}

func (o outside) connect(ctx context.Context, r route) (upstream, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	switch {
	case r.reach == scopeNone:
		return upstream{}, errors.New("the grant was revoked")
	case r.mapped.IsValid():
		return o.connectMapped(ctx, r)
	case r.proxy != nil:
		return o.connectProxied(ctx, r)
	}
	return o.connectDirect(ctx, r)
}

func (o outside) connectMapped(ctx context.Context, r route) (upstream, error) {
	conn, err := o.dial(ctx, netip.AddrPortFrom(r.mapped, r.port))
	if err != nil {
		return upstream{}, err
	}
	return upstream{conn, func(p grants) bool {
		return p.allows(r.endpoint) && p.hasMapping(netrule.Mapping{Name: r.name, Addr: r.mapped})
	}}, nil
}

// connectDirect resolves once and dials only what it checked, which leaves DNS rebinding no gap.
func (o outside) connectDirect(ctx context.Context, r route) (upstream, error) {
	addrs, err := o.lookup(ctx, r.query())
	if err != nil {
		return upstream{}, err
	}
	own, err := o.own()
	if err != nil {
		return upstream{}, err
	}
	permitted := slices.DeleteFunc(slices.Clone(addrs), func(addr netip.Addr) bool { return scopeOf(addr, own) > r.reach })
	if len(permitted) == 0 && len(addrs) > 0 {
		return upstream{}, r.refuse(addrs[0], scopeOf(addrs[0], own))
	}
	conn, addr, err := o.dial.first(ctx, permitted, r.port)
	if err != nil {
		return upstream{}, err
	}
	return upstream{conn, r.reaches(scopeOf(addr, own))}, nil
}

// connectProxied cannot know which address the proxy will pick. It refuses a
// name that has any forbidden address here, and leaves the rest to the proxy.
func (o outside) connectProxied(ctx context.Context, r route) (upstream, error) {
	lookupCtx, cancel := context.WithTimeout(ctx, proxiedLookupTimeout)
	addrs, _ := o.lookup(lookupCtx, r.query())
	cancel()
	own, err := o.own()
	if err != nil {
		return upstream{}, err
	}
	needed := scopePublic
	for _, addr := range addrs {
		if needed = max(needed, scopeOf(addr, own)); needed > r.reach {
			return upstream{}, r.refuse(addr, needed)
		}
	}
	conn, err := proxyClient{r.proxy}.tunnel(ctx, o, r.endpoint)
	if err != nil {
		return upstream{}, refusal(fmt.Sprintf("the proxy %s did not connect: %v; check the proxy in the config, or go round it with --add-host", r.proxy, err))
	}
	return upstream{conn, r.reaches(needed)}, nil
}

func (o outside) own() ([]netip.Addr, error) {
	own, err := o.ownAddresses()
	if err != nil {
		return nil, refusal(fmt.Sprintf("cannot list the host's own addresses (%v); let the supervisor use AF_NETLINK sockets", err))
	}
	return own, nil
}

// query is the name to look up. One that the user did not spell out is made
// absolute, or the host's search domains would lead outside the wildcard.
func (r route) query() string {
	if r.reach == scopePublic {
		return r.name + "."
	}
	return r.name
}

func (r route) reaches(needed scope) func(grants) bool {
	return func(p grants) bool { return p.reach(r.endpoint) >= needed }
}

func (r route) refuse(addr netip.Addr, s scope) refusal {
	addr = addr.Unmap()
	if s == scopePrivate {
		return refusal(fmt.Sprintf("resolves to the private address %s, which a wildcard does not cover; use --allow %s:%d", addr, r.name, r.port))
	}
	return refusal(fmt.Sprintf("resolves to %s, a loopback, link-local or reserved address; if that is meant, use --add-host %s:%[1]s", addr, r.name))
}
