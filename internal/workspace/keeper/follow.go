package keeper

import (
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/sandbox"
)

// missingGrace lets git or an editor on the host finish replacing a held path.
const missingGrace = 250 * time.Millisecond

// follow gives a session the guards that its policy has now.
//
// A new path is guarded if the host must have made it: the session was idle, or a config that
// the session cannot write has come to name it. Otherwise the session may be in the middle of
// writing there, and a copy would cut that short. Such a path is only watched, for this session.
func (w *Ward) follow() {
	isIdle := sync.OnceValue(w.isIdle)
	named := w.newlyNamed()
	var added []sandbox.Guard
	for _, g := range w.policy.Guards() {
		have, has := w.guards[g.Path]
		outer, isCovered := w.coverOf(filepath.Dir(g.Path))
		isNew := !has || have.Kind == sandbox.GuardPin && g.Kind != sandbox.GuardPin || have.Kind == sandbox.GuardHide && g.Kind == sandbox.GuardDeny
		switch {
		case isCovered && outer.Kind != sandbox.GuardHold, !w.origin.Protectable(g.Path) && !has:
			continue
		case isCovered && isCopy(outer): // only a stub is there
			if g.Kind == sandbox.GuardPin || isCopy(g) || has && have.ID == g.ID && have.Kind == g.Kind {
				continue
			}
		case !isNew, !w.canHold(g):
			continue
		case g.Kind != sandbox.GuardDeny && !named.has(g) && (w.made[g.Path] || !isIdle()):
			w.made[g.Path] = true
			continue
		default:
			w.justGuarded[g.Path] = g.Kind != sandbox.GuardPin
			w.keeper.outdate()
		}
		g = w.fit(g)
		w.guards[g.Path], added = g, append(added, g)
	}
	if len(added) > 0 {
		w.cell.Guard(added)
		w.updateNames()
	}
	w.refit(slices.Collect(maps.Keys(w.guards))...)
	w.noteMissing()
}

// canHold refuses a file that git may want to replace, in a sandbox that does not intercept
// calls. Git would fail to, and still report success.
func (w *Ward) canHold(g sandbox.Guard) bool {
	r := w.keeper.ledger.records[g.Path]
	return w.intercepts || !isCopy(g) || !w.keeper.store.IsFile(g.Path) || r != nil && r.Role != policy.Settings
}

// newPaths are files and directories, and the directories that lead to them.
type newPaths struct{ roots, ways map[string]bool }

func (n newPaths) add(root string) {
	for n.roots[root] = true; root != "/"; root = filepath.Dir(root) {
		n.ways[root] = true
	}
}

func (n newPaths) has(g sandbox.Guard) bool {
	for path := g.Path; path != "/" && len(n.roots) > 0; path = filepath.Dir(path) {
		if n.roots[path] {
			return true
		}
	}
	return g.Kind == sandbox.GuardPin && n.ways[g.Path]
}

func (w *Ward) newlyNamed() newPaths {
	named := newPaths{map[string]bool{}, map[string]bool{}}
	if w.policy == w.previous {
		return named
	}
	for path, config := range w.policy.NewlyNamed(w.previous) {
		if _, isCovered := w.coverOf(config); isCovered || !w.origin.Protectable(config) {
			named.add(path)
		}
	}
	return named
}

// fit makes a hold show the copy as it is now.
func (w *Ward) fit(g sandbox.Guard) sandbox.Guard {
	store := w.keeper.store
	g, _ = store.Fit(g)
	g.Absent = g.Cover != "" && store.IsDeleted(g.Path) && w.looksAbsent(g.Path)
	return g
}

// refit updates the holds on those paths.
func (w *Ward) refit(paths ...string) {
	var changed []sandbox.Guard
	for _, path := range paths {
		have := w.guards[path]
		if !isCopy(have) {
			continue
		}
		if g := w.fit(have); g != have && g.Kind == have.Kind {
			w.guards[path] = g
			g.Uncover = have.Cover != "" && g.Cover != have.Cover && g.Source == have.Source
			changed = append(changed, g)
		}
	}
	if len(changed) > 0 {
		w.cell.Guard(changed)
	}
}

func (k *Keeper) refit(path string) {
	k.version++
	for _, w := range k.wards {
		w.refit(path)
	}
}

// Freeze guards those of the paths that the session could otherwise change. They are
// placeholders that have appeared since its policy was resolved.
func (w *Ward) Freeze(paths []string) {
	w.keeper.await()
	defer w.keeper.unlock()
	var added []sandbox.Guard
	for _, path := range paths {
		for _, g := range w.origin.GuardsFor(path) {
			if _, has := w.guards[g.Path]; !has {
				w.guards[g.Path], added = g, append(added, g)
			}
		}
	}
	if len(added) > 0 {
		w.cell.Guard(added)
	}
}

func (w *Ward) noteMissing() {
	for path, g := range w.guards {
		if g.Kind != sandbox.GuardHold || w.keeper.ledger.records[path] != nil || exists(path) {
			delete(w.missing, path)
		} else if w.missing[path].IsZero() {
			w.missing[path] = time.Now()
		}
	}
}

// releaseMissing gives up the holds on paths that the host has lacked for that long, or the
// session could not make them anew.
func (w *Ward) releaseMissing(grace time.Duration) {
	var gone []string
	for path, since := range w.missing {
		if time.Since(since) < grace {
			continue
		}
		if delete(w.missing, path); !exists(path) {
			gone = append(gone, path)
		}
	}
	w.unguard(gone)
}

func (w *Ward) unguard(paths []string) {
	if len(paths) == 0 {
		return
	}
	for _, path := range paths {
		delete(w.guards, path)
	}
	w.cell.Unguard(paths)
}
