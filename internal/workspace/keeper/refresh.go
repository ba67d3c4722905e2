package keeper

import (
	"cmp"
	"slices"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/workspace/watch"
)

// refresh looks at everything again, for the sessions that run and for one that is joining.
// Each directory is watched before it is read, so that no change falls in between.
func (k *Keeper) refresh(joining *policy.Policy) error {
	wasUnsure := k.unsure
	k.stale.Store(false)
	k.unsure = false
	err := k.checkMarker(joining)
	followed := k.resolveAgain()
	policies := k.withOthers(followed, joining)
	if len(policies) == 0 {
		k.unsure = true
		return err
	}
	k.nested = policies[0].Nested(k.finder.repositories(policies[0]))
	watched := append(slices.Clip(policies), k.nested)
	if first := len(*k.policies.Swap(&watched)) == 0; first {
		k.finder.start()
	}
	for _, p := range watched {
		for _, dir := range p.Dirs() {
			k.watch(k.sources, dir)
		}
	}

	k.judge(append(followed, k.nested), watched)
	err = cmp.Or(err, k.store.Sync(policies))
	for _, dir := range k.store.Dirs() {
		k.watch(k.trees, dir)
	}
	k.version++
	k.announce()
	for _, w := range k.wards {
		w.follow()
	}

	// A policy was made before its directories were watched.
	k.unsure = k.unsure || err != nil || k.store.Busy() || slices.ContainsFunc(watched, func(p *policy.Policy) bool { return !p.Holds() })
	if k.retry = min(2*k.retry, pipesInterval); !wasUnsure || k.retry == 0 {
		k.retry = retryDelay
	}
	k.schedule()
	return err
}

// resolveAgain returns the present policies of the sessions, and of those that have just left.
func (k *Keeper) resolveAgain() (policies []*policy.Policy) {
	refreshed := map[*policy.Policy]*policy.Policy{}
	k.ledger.unresolved = nil
	again := func(old *policy.Policy) *policy.Policy {
		if refreshed[old] == nil {
			p, err := old.Refreshed()
			if k.ledger.unresolved = cmp.Or(k.ledger.unresolved, err); err != nil || p.Project != k.project {
				p = old
			}
			if refreshed[old] = p; !slices.Contains(policies, p) {
				policies = append(policies, p)
			}
		}
		return refreshed[old]
	}
	for _, w := range k.wards {
		w.previous, w.policy = w.policy, again(w.policy)
	}
	for _, s := range k.ledger.departed {
		again(s.policy)
	}
	return policies
}

// withOthers adds the policy that is joining, and those of recent launches that still hold.
func (k *Keeper) withOthers(followed []*policy.Policy, joining *policy.Policy) []*policy.Policy {
	policies := slices.Clone(followed)
	if joining != nil && !slices.Contains(policies, joining) {
		policies = append(policies, joining)
	}
	for _, p := range *k.policies.Load() {
		if len(policies) < maxPolicies && p != k.nested && !slices.Contains(policies, p) && p.Holds() {
			policies = append(policies, p)
		}
	}
	return policies
}

func (k *Keeper) watch(dirs *watch.Dirs, dir string) {
	k.unsure = dirs.Add(dir, watch.Changes) != nil || k.unsure
}

// checkMarker makes the marker if there is none. It first takes over from any supervisor that
// died with sessions running: they could change all that had no copy.
func (k *Keeper) checkMarker(joining *policy.Policy) (err error) {
	if k.marker != nil && k.marker.Exists() {
		return nil
	}
	if k.marker != nil {
		k.marker.Close()
	}
	since, forget := k.shelf.Abandoned()
	if since != 0 && joining != nil {
		copied := k.shelf.Copied()
		k.ledger.departed = append(k.ledger.departed, suspect{joining, since, func(item policy.Protected) bool { return !copied(item.Path) }})
	}
	if k.marker, err = k.shelf.NewMarker(); err != nil {
		return err
	}
	if k.updateMarker(); joining != nil {
		forget()
	}
	return nil
}

// updateMarker records since when changes may be unjudged, and whether there can be any.
func (k *Keeper) updateMarker() {
	var since int64
	note := func(t int64) { since = min(cmp.Or(since, t), t) }
	for _, w := range k.wards {
		note(w.activity.judged)
	}
	for _, s := range k.ledger.departed {
		note(s.since)
	}
	if k.attentive.Store(since != 0); k.marker != nil {
		k.marker.Set(since)
	}
}
