package workspace

import (
	"context"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/internal/workspace/network"
)

// This file has what `opty allow` and `opty publish` give a tenant.

// Grant gives a project and profile access that lasts until they have been idle for
// ten minutes. It reaches the sessions that already run.
func (p *Pool) Grant(ctx context.Context, policy *policy.Policy, grant netrule.Grant) error {
	return p.regrant(ctx, policy, func(old netrule.Grant) netrule.Grant {
		return netrule.Grant{Allow: union(old.Allow, grant.Allow), Publish: union(old.Publish, grant.Publish)}
	})
}

// Revoke takes that back, and closes the connections that nothing else allows.
func (p *Pool) Revoke(ctx context.Context, policy *policy.Policy, grant netrule.Grant) error {
	return p.regrant(ctx, policy, func(old netrule.Grant) netrule.Grant {
		return netrule.Grant{Allow: except(old.Allow, grant.Allow), Publish: except(old.Publish, grant.Publish)}
	})
}

func (p *Pool) regrant(ctx context.Context, policy *policy.Policy, change func(netrule.Grant) netrule.Grant) error {
	return p.inWorkspace(ctx, policy, func(t *tenant, w *workspace) error { return t.replaceGrant(w, change(*t.granted.Load())) })
}

// inWorkspace calls work under the lock of the policy's tenant, whose workspace it starts if need be.
func (p *Pool) inWorkspace(ctx context.Context, policy *policy.Policy, work func(*tenant, *workspace) error) error {
	t := p.join(policy, false)
	defer p.leave(t)
	if err := t.lock(ctx); err != nil {
		return err
	}
	defer t.unlock()
	w, err := t.open(ctx, policy)
	if err != nil {
		return err
	}
	return work(t.tenant, w)
}

// replaceGrant makes the new grant before it ends the old, so that what both have never lapses. It needs the lock.
func (t *tenant) replaceGrant(w *workspace, grant netrule.Grant) error {
	revoke, err := w.gateway.Grant(grant)
	if err != nil {
		return err
	}
	if t.granted.Store(&grant); w.revokeGranted != nil {
		w.revokeGranted()
	}
	w.revokeGranted = revoke
	return nil
}

// Granted returns what Grant has given a project and profile, and what their running sessions have brought.
func (p *Pool) Granted(policy *policy.Policy) (granted netrule.Grant, bySessions []netrule.Grant) {
	t := p.find(policy)
	if t == nil {
		return granted, nil
	}
	if w := t.current.Load(); w != nil {
		for _, l := range w.roll.list() {
			bySessions = append(bySessions, l.terms.Policy.Network)
		}
	}
	return *t.granted.Load(), bySessions
}

// Denials returns what the sessions of a project and profile were recently refused.
func (p *Pool) Denials(policy *policy.Policy) []network.Denial {
	if t := p.find(policy); t != nil {
		if w := t.current.Load(); w != nil {
			w.gateway.Flush()
			return w.gateway.Denials(time.Time{})
		}
	}
	return nil
}

func union[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(slices.Clip(list), item)
		}
	}
	return list
}

func except[T comparable](list, unwanted []T) []T {
	return slices.DeleteFunc(slices.Clone(list), func(item T) bool { return slices.Contains(unwanted, item) })
}
