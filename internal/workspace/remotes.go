package workspace

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/workspace/network"
	"opencode-pty-supervisor/internal/workspace/remotes"
)

// This file gives a workspace its broker for the project's remotes, once a session may use those.

// pinRemotes reports whether a session has the grant by its own policy. A flag that cannot be
// honoured refuses the session. The config's key may be meant for other projects, and only warns.
func (p *Pool) pinRemotes(of *policy.Policy) (granted bool, notices []string, err error) {
	if of.Remotes.Level == gitremote.None {
		return false, nil, nil
	}
	if err := of.CheckRemotes(); err != nil && of.Remotes.ByFlag() {
		return false, nil, err
	} else if err != nil {
		return false, []string{err.Error()}, nil
	}
	notices, err = remotes.PinAtLaunch(p.facilities.State, of)
	return true, notices, err
}

func (t *tenant) allowedRemotes() gitremote.Level { return gitremote.Level(t.remotes.Load()) }

// routeRemotes starts the broker if that is wanted, and brings git's routes up to date. It needs the lock.
func (t *tenant) routeRemotes(w *workspace, wanted bool) error {
	if w.broker == nil && !wanted {
		return nil
	}
	if w.broker == nil {
		listener, err := w.gateway.Listen()
		if err != nil {
			return err
		}
		options := remotes.Options{State: t.State, Log: t.Log, Allowed: t.allowedRemotes, Identify: w.roll.identify}
		if w.broker, err = remotes.NewBroker(listener, options); err != nil {
			return err
		}
	}
	return w.broker.Publish(t.storage.Remotes, t.key.project)
}

// identify tries again, since the kernel's table of sockets can skip one while others come and go.
func (r *roll) identify(conn net.Conn) *remotes.Session {
	for range 3 {
		hasPeer := network.PeerTest(conn)
		for _, l := range slices.Backward(r.list()) {
			if slices.ContainsFunc(l.Launcher.Processes(), hasPeer) {
				return l.terms.Remotes
			}
		}
	}
	return nil
}

// AllowRemotes sets the level that a project and profile have until they have been idle for ten
// minutes. It reaches the sessions that already run. With cut, their transfers end.
func (p *Pool) AllowRemotes(ctx context.Context, policy *policy.Policy, level gitremote.Level, cut bool) error {
	return p.inWorkspace(ctx, policy, func(t *tenant, w *workspace) error {
		t.remotes.Store(uint32(level))
		for _, l := range w.roll.list() {
			if cut && !l.terms.Policy.Remotes.ByFlag() {
				l.terms.Remotes.Disconnect()
			}
		}
		return t.routeRemotes(w, true)
	})
}

// AllowedRemotes returns what AllowRemotes has set.
func (p *Pool) AllowedRemotes(policy *policy.Policy) gitremote.Level {
	if t := p.find(policy); t != nil && !policy.IsPrivate() {
		return t.allowedRemotes()
	}
	return gitremote.None
}

// RerouteRemotes shows the running sessions of each of a project's profiles that its pins have changed.
func (p *Pool) RerouteRemotes(ctx context.Context, project string) (err error) {
	for _, t := range p.tenantsOf(project) {
		if t.lock(ctx) != nil {
			continue
		}
		if w := t.current.Load(); w != nil {
			err = errors.Join(err, t.routeRemotes(w, false))
		}
		t.unlock()
	}
	return err
}

// Hints explains the complaints about files and about remotes that a command has made since a time.
func (p *Pool) Hints(policy *policy.Policy, lines []string, since time.Time) []string {
	wasBlocked := func(hostname string) bool {
		return slices.ContainsFunc(p.Denials(policy), func(d network.Denial) bool { return strings.EqualFold(d.Host, hostname) && !d.Last.Before(since) })
	}
	return append(policy.Hints(lines), remotes.Hints(p.facilities.State, policy, p.AllowedRemotes(policy), lines, wasBlocked)...)
}
