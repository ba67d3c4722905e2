package held

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/sandbox"
)

// shownTrees is where sessions find the store's trees/.
const shownTrees = "/.opty-held"

// Sync makes a copy of each path that the policies hold, and brings all copies up to date
// with the host. It applies those changes to the host that need no review.
func (st *Store) Sync(policies []*policy.Policy) error {
	return st.transact(func() (err error) {
		wanted := map[string]bool{}
		for _, p := range policies {
			err = cmp.Or(err, st.furnish(p, wanted))
		}
		if st.syncAll(policies); st.alone {
			st.sweep(wanted)
		}
		if len(st.changes) == 0 && len(st.Seen) > 0 {
			st.Seen, st.modified = map[string]bool{}, true
		}
		return err
	})
}

// Busy reports whether the last sync left something undone, because git had it locked.
func (st *Store) Busy() bool { return st.busy }

// furnish makes what a policy's sandboxes mount.
func (st *Store) furnish(p *policy.Policy, wanted map[string]bool) error {
	for _, tree := range p.WritableTrees() {
		if err := makeDirs(st.dir, st.treeDir(tree)); err != nil {
			return err
		}
		grantAccess(st.treeDir(tree), 0o700)
	}
	if name := project.Hash(p.Ignore.Content); hasFiles(p) && st.Ignores[name] == "" {
		st.Ignores[name], st.modified = p.Ignore.Content+"\n", true
	}
	for _, item := range p.Protected {
		if item.Held && !wanted[item.Path] {
			wanted[item.Path] = true
			st.want(item, workTreeOf(p, item))
		}
	}
	return nil
}

// workTreeOf goes by the disk for a placeholder, which a new repository must ignore from its first moment.
func workTreeOf(p *policy.Policy, item policy.Protected) string {
	if !item.Placeholder {
		return p.WorkTreeOf(item.Path)
	}
	dir := filepath.Dir(item.Path)
	for ; len(dir) > len(item.Tree); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(dir + "/.git"); err == nil {
			break
		}
	}
	return dir
}

func formOf(item policy.Protected) form {
	switch {
	case item.Dir:
		return asDir
	case item.Role == policy.GitConfig:
		return asGitConfig
	}
	return asFile
}

func hasFiles(p *policy.Policy) bool {
	return p.Ignore.Path != "" && slices.ContainsFunc(p.Protected, func(item policy.Protected) bool { return item.Held && formOf(item) == asFile })
}

func (st *Store) want(item policy.Protected, workTree string) {
	s := st.Slots[item.Path]
	if s == nil {
		s = &slot{Path: item.Path, Tree: item.Tree}
		st.Slots[item.Path] = s
	}
	if s.Copy == "" || s.Form != formOf(item) || s.Tree != item.Tree {
		st.displaceAll(s)
		s.Form, s.Tree, s.Copy, s.Base, s.Text, s.Deleted, s.Link = formOf(item), item.Tree, randomName(), nil, nil, false, ""
		st.modified = true
	}
	pattern := ""
	if workTree != "" && !strings.Contains(item.Path, "\n") {
		pattern = pathname.EscapeGlob(item.Path[len(workTree):])
	}
	if !slices.Equal(s.Omit, item.Omit) || s.OmitSamples != item.OmitSamples || s.Pattern != pattern {
		s.Scope, s.Pattern, st.modified = Scope{item.Omit, item.OmitSamples}, pattern, true
	}
}

func (st *Store) treeDir(tree string) string { return st.dir + "/trees/" + project.Hash(tree) }

// copyOf returns the host's path of the file or directory that sessions change.
func (st *Store) copyOf(s *slot) string {
	if s.Form == asGitConfig {
		return st.treeDir(s.Tree) + "/" + s.Copy
	}
	return st.sourceOf(s)
}

// sourceOf returns the host's path of what is mounted at the slot's path.
func (st *Store) sourceOf(s *slot) string { return st.dir + "/copies/" + s.Copy }

// shown returns where sessions find a file of the slot's tree directory.
func shown(s *slot, suffix string) string {
	return shownTrees + "/" + project.Hash(s.Tree) + "/" + s.Copy + suffix
}

// Fit completes a guard of a policy's. It freezes a path that cannot be held, and says why.
func (st *Store) Fit(g sandbox.Guard) (_ sandbox.Guard, unheld error) {
	if g.Kind != sandbox.GuardHold || g.Source == g.Path {
		return g, nil
	}
	s := st.Slots[g.Path]
	if s == nil || s.Base == nil || st.unheld[g.Path] != nil {
		g.Kind, g.Source, g.Cover, g.OverLink = sandbox.GuardFreeze, "", "", false
		return g, st.unheld[g.Path]
	}
	g.Source, g.Cover, g.OverLink = st.sourceOf(s), st.coverOf(s), s.Form == asFile && s.Placeholder
	return g, nil
}

// Mounts returns what a policy's sandboxes need beside their guards.
func (st *Store) Mounts(p *policy.Policy) (mounts []sandbox.Mount) {
	for _, tree := range slices.Compact(p.WritableTrees()) {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.MountWritable, Path: shownTrees + "/" + project.Hash(tree), Source: st.treeDir(tree)})
	}
	if hasFiles(p) {
		mounts = append(mounts, sandbox.Mount{Kind: sandbox.MountReadOnly, Path: p.Ignore.Path, Source: st.dir + "/ignores/" + project.Hash(p.Ignore.Content)})
	}
	return mounts
}

// updateIgnores has git inside ignore the deleted files. Their names are still listed, and
// git would otherwise show them as untracked, and refuse to check them out again.
func (st *Store) updateIgnores() error {
	var patterns []string
	for _, s := range st.Slots {
		if s.Form == asFile && s.Deleted && s.Link == "" && s.Pattern != "" && (s.Placeholder || len(s.Base) > 0) {
			// The second is for a submodule that has been removed, whose files are then the project's.
			patterns = append(patterns, s.Pattern+"\n", pathname.EscapeGlob(strings.TrimPrefix(s.Path, st.project))+"\n")
		}
	}
	patterns = slices.Compact(slices.Sorted(slices.Values(patterns)))
	for _, name := range slices.Sorted(maps.Keys(st.Ignores)) {
		path, text := st.dir+"/ignores/"+name, st.Ignores[name]+strings.Join(patterns, "")
		old, err := os.ReadFile(path)
		if err != nil {
			err = cmp.Or(makeDirs(st.dir, st.dir+"/ignores"), create(path, textFile([]byte(text))))
		} else if string(old) != text {
			err = overwrite(path, textFile([]byte(text)))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Has reports whether the store has a copy of the path.
func (st *Store) Has(path string) bool { return st.Slots[path] != nil }

// Copied returns a test for the paths that the shared store has a copy of at this moment.
func (s *Shelf) Copied() func(path string) bool {
	st := s.store(sharedStore)
	_ = st.load() // then it has none
	return st.Has
}
