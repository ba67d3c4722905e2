package keeper

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/sandbox"
)

// remnants returns what is left in a guarded directory, the inner paths first, if the session
// has removed all of it.
func (w *Ward) remnants(dir string) (paths []string, isEmpty bool) {
	g, isGuarded := w.guards[dir]
	if !isGuarded || g.Kind != sandbox.GuardPin && g.Kind != sandbox.GuardHold {
		return nil, false
	}
	entries, err := os.ReadDir(cmp.Or(g.Source, dir))
	for _, entry := range entries {
		path := dir + "/" + entry.Name()
		if w.isFree(path) {
			paths = append(paths, path)
			continue
		}
		inner, isEmpty := w.remnants(path)
		if !isEmpty {
			return nil, false
		}
		paths = append(append(paths, inner...), path)
	}
	return paths, err == nil
}

// removeDir really removes a linked worktree, and a directory that no longer leads to
// anything protected. Any other stays, and only seems to be removed.
func (w *Ward) removeDir(dir string) error {
	k := w.keeper
	g, isGuarded := w.guards[dir]
	if !isGuarded || g.Kind != sandbox.GuardPin && g.Kind != sandbox.GuardHold || !exists(dir) {
		return sandbox.ErrContinue
	}
	k.catchUp(false)
	remnants, isEmpty := w.remnants(dir)
	_, isWorkTree := w.policy.IsLinkedWorkTree(dir)
	isNeeded := slices.ContainsFunc(w.policy.Guards(), func(g sandbox.Guard) bool { return g.Path == dir })
	switch {
	case isSymlink(dir) || isCopy(g) && !k.store.IsDir(dir):
		return unix.ENOTDIR
	case !isEmpty:
		return unix.ENOTEMPTY
	case isCopy(g):
		return w.changed(dir, k.store.Delete(dir, ""))
	case !isWorkTree && (isNeeded || len(remnants) > 0 || !w.origin.Protectable(dir)):
		return nil
	}
	err := k.store.RemoveWorkTree(dir, remnants)
	for _, other := range k.wards {
		other.unguard(slices.DeleteFunc(append(slices.Clone(remnants), dir), exists))
	}
	k.outdate()
	return w.changed(dir, err)
}

func (w *Ward) makeDir(dir string) error {
	store := w.keeper.store
	if remnants, isEmpty := w.remnants(dir); isEmpty && store.IsDeleted(dir) {
		return w.changed(dir, store.Revive(dir))
	} else if isEmpty && len(remnants) > 0 && !store.Has(dir) {
		return nil
	}
	// Work trees are ordinary files, so their directory in a held one is made on the host.
	r := w.keeper.ledger.records[filepath.Dir(dir)]
	if filepath.Base(dir) != policy.WorkTreesDir || r == nil || !slices.Contains(r.Omit, policy.WorkTreesDir) ||
		!isCopy(w.guards[r.Path]) || exists(w.locate(dir)) || held.MakeDir(dir) != nil {
		return sandbox.ErrContinue
	}
	return w.changed(dir, w.keeper.refresh(nil))
}

// moveWorkTree renames a linked worktree on the host, to where the session could have made
// one. Its guards move with it, since they are mounted on its files.
func (w *Ward) moveWorkTree(from, to string) error {
	k := w.keeper
	k.catchUp(false)
	record, isWorkTree := w.policy.IsLinkedWorkTree(from)
	g, isCovered := w.coverOf(to)
	if !isWorkTree || filepath.Dir(record) == from || !w.origin.Protectable(to) || isCovered && !isHostsOwn(g) || w.isProtected(to) {
		return sandbox.ErrContinue
	}
	for _, g := range w.policy.Guards() { // a pattern would no longer hide a file that has moved
		if strings.HasPrefix(g.Path, from+"/") && (g.Kind == sandbox.GuardHide || g.Kind == sandbox.GuardDeny) {
			return sandbox.ErrContinue
		}
	}
	err := k.store.MoveWorkTree(from, to, record)
	if exists(from) {
		return w.changed(from, err)
	}
	for path, r := range maps.Clone(k.ledger.records) {
		if rest, moved := strings.CutPrefix(path, from+"/"); moved {
			k.ledger.records[to+"/"+rest] = r
		}
	}
	for _, other := range k.wards {
		other.rekey(from, to)
	}
	return w.changed(to, cmp.Or(err, k.refresh(nil)))
}

func (w *Ward) isProtected(path string) bool {
	for ; path != "/"; path = filepath.Dir(path) {
		if r := w.keeper.ledger.records[path]; r != nil && !slices.Contains(r.Omit, policy.WorkTreesDir) {
			return true
		}
	}
	return false
}

func (w *Ward) rekey(from, to string) {
	var old []string
	var moved []sandbox.Guard
	for _, path := range slices.Sorted(maps.Keys(w.guards)) {
		if g := w.guards[path]; path == from || strings.HasPrefix(path, from+"/") {
			if g.Path = to + path[len(from):]; g.Source == path {
				g.Source = g.Path
			}
			old, moved = append(old, path), append(moved, g)
		}
	}
	if w.unguard(old); len(moved) == 0 {
		return
	}
	for _, g := range w.origin.GuardsFor(to) { // the pins on the way there
		if _, has := w.guards[g.Path]; !has && g.Path != to {
			moved = append(moved, g)
		}
	}
	for _, g := range moved {
		w.guards[g.Path] = g
	}
	w.cell.Guard(moved)
	w.updateNames()
}
