package policy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/sandbox"
)

// This file decides for an agent's file tools. They run on the host, so they may use a path
// only if sessions find the host's own file there, and could do the same to it.

// OwnPlaces are what an agent's file tools may use although sessions cannot.
type OwnPlaces struct {
	Trees []OwnTree
	// Scratch is a directory that both can write, to be named in refusals.
	Scratch string
}

// An OwnTree has the name that the agent gave it, and the real path that it had then.
type OwnTree struct {
	Name, Real string
	Writable   bool
}

// Files answers for one agent's file tools.
type Files struct {
	policy *Policy
	own    OwnPlaces
	// mounts are the plan's, outer paths first. A cache has the host's directory as its source.
	mounts []sandbox.Mount
}

// A sight is where sessions find a file of the host's.
type sight struct {
	path  string
	mount sandbox.Mount
}

// Files returns the decisions for an agent with these places of its own.
func (p *Policy) Files(own OwnPlaces) Files {
	storage := Storage{Caches: map[string]string{}}
	for _, c := range p.Caches {
		storage.Caches[c.Name] = c.Source
	}
	return Files{p, own, p.Plan(storage).Mounts}
}

// Check returns why a file tool must not use an absolute path, or else what it should say with the result.
func (f Files) Check(path string, write bool) (refusal, note string) {
	// After a symlink, ".." leads elsewhere for a tool that cleans the path than for the kernel.
	if clean := filepath.Clean(path); clean != path {
		if refusal, _ = f.Check(clean, write); refusal != "" {
			return refusal, ""
		}
	}
	p, r := f.policy, routeOf(path)
	names := slices.Concat([]string{filepath.Clean(path)}, r.links, []string{r.real})
	for _, name := range names {
		if refusal = f.whyHidden(name); refusal != "" {
			return refusal, ""
		}
	}
	if write {
		return f.whyNotWritten(path, r), ""
	}
	// A placeholder is a protected symlink that leads nowhere.
	if n := len(r.links); n > 0 && !r.node.exists() && slices.ContainsFunc(p.Protected, func(item Protected) bool { return item.Path == r.links[n-1] }) {
		return onlyHeld(p.Display(r.links[n-1])), ""
	}
	s, isShown := f.find(r.real)
	if !isShown || len(p.unseen(r)) > 0 {
		if f.isOwn(r.real, false) || f.isLinkedFromOwn(path, r) {
			return "", ""
		}
		return f.whyNotShown(path, r, "ro"), ""
	}
	switch g, isGuarded := p.coverOf(s.path); {
	case isGuarded && g.Kind == sandbox.GuardReplace:
		return ownVersion(p.Display(r.real)), ""
	case isGuarded && g.Kind == sandbox.GuardHold && !r.node.exists() && !p.IsUnprotected(s.path):
		return onlyHeld(p.Display(r.real)), ""
	case isGuarded && g.Kind == sandbox.GuardHold:
		return "", heldNote(p.Display(g.Path))
	case f.isCache(s.mount) && !r.node.exists():
		return p.Display(r.real) + " is not in the host's cache, and what commands add to that stays in the sandbox. Read it with a command", ""
	case f.isCache(s.mount):
		return "", p.Display(s.mount.Path) + " is a cache. This is the host's version, without what commands have added or changed"
	}
	return "", ""
}

// InTmp returns where the host keeps the file or directory that sessions have at a path in their
// own /tmp, or "". Given such a result, it returns the same unless a symlink has appeared in it.
func (f Files) InTmp(storage Storage, path string) string {
	p := f.policy
	if storage.Tmp == "" {
		return ""
	}
	if within(path, storage.Tmp) {
		path = "/tmp" + path[len(storage.Tmp):]
	}
	at, links := p.followStored(storage, path)
	source := p.storedAt(storage, at)
	if links > maxSymlinks || !within(source, storage.Tmp) || f.whyHidden(at) != "" {
		return ""
	}
	// Where something is mounted, sessions find other files than those that are kept.
	isMounted := slices.ContainsFunc(f.mounts, func(m sandbox.Mount) bool {
		return m.Path != "/tmp" && within(m.Path, "/tmp") && (within(at, m.Path) || within(m.Path, at))
	})
	if node := lstat(source); isMounted || !node.isFile() && !node.isDir() {
		return ""
	}
	return source
}

func heldNote(name string) string {
	return name + " is protected, and this is the host's version. Commands see and change a version of their own, which is held for `opty review` and may differ"
}

// onlyHeld is a refusal, since a tool that finds no file gives no result to add a note to.
func onlyHeld(name string) string {
	return name + " is protected, and does not exist on the host. If a command has made it, it is held for `opty review`, and only a command can read it"
}

func ownVersion(name string) string {
	return "commands have their own version of " + name + ", and file tools would get the host's. Use a command instead"
}

// RefusedBeneath returns the real paths beneath a permitted directory that must not be read.
func (f Files) RefusedBeneath(dir string) (paths []string) {
	p, top := f.policy, routeOf(dir).real
	var covered []string
	for _, g := range slices.Concat(p.guards, p.system.guards) {
		if hides(g) || g.Kind == sandbox.GuardReplace {
			covered = append(covered, g.Path)
		}
	}
	for _, m := range f.mounts {
		covered = append(covered, m.Path)
	}
	for _, pattern := range p.hidden { // the agent's own places have no guards
		if f.isOwn(top, false) {
			covered = append(covered, newProbe().glob(p.inProject(pattern.value))...)
		}
	}
	for _, path := range covered {
		if path = routeOf(parentOf(path)).real + "/" + filepath.Base(path); path != top && within(path, top) && exists(path) {
			if refusal, _ := f.Check(path, false); refusal != "" {
				paths = append(paths, path)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// sights returns every place at which sessions find a real path of the host's, guards aside.
func (f Files) sights(path string) (all []sight) {
	for i, m := range f.mounts {
		if m.Kind != sandbox.MountReadOnly && m.Kind != sandbox.MountWritable || m.Source == "" || !within(path, m.Source) {
			continue
		}
		inside := m.Path + path[len(m.Source):]
		if !slices.ContainsFunc(f.mounts[i+1:], func(above sandbox.Mount) bool { return within(inside, above.Path) }) {
			all = append(all, sight{inside, m})
		}
	}
	return all
}

// find prefers the place that has the same path as on the host.
func (f Files) find(path string) (sight, bool) {
	all := f.sights(path)
	if len(all) == 0 {
		return sight{}, false
	}
	return all[max(slices.IndexFunc(all, func(s sight) bool { return s.path == path }), 0)], true
}

func (f Files) isCache(m sandbox.Mount) bool {
	return m.Kind == sandbox.MountWritable && slices.ContainsFunc(f.policy.Caches, func(c Cache) bool { return c.Path == m.Path })
}

func (f Files) isOwn(path string, write bool) bool {
	return slices.ContainsFunc(f.own.Trees, func(tree OwnTree) bool { return within(path, tree.Real) && (tree.Writable || !write) })
}

// isLinkedFromOwn follows the user's own symlinks out of an agent's place, as from a skill to a repository of dotfiles.
func (f Files) isLinkedFromOwn(path string, r route) bool {
	p := f.policy
	return path == filepath.Clean(path) && slices.ContainsFunc(f.own.Trees, func(tree OwnTree) bool {
		return within(path, tree.Name) && routeOf(tree.Name).real == tree.Real
	}) && p.view().plantedLink(r) == "" && !p.keptOut(r.real) && p.tooWide(r.real) == ""
}

func (f Files) whyHidden(path string) string {
	p := f.policy
	if source := p.hiddenBy(path); source != "" {
		return p.Display(path) + " is hidden on purpose, by hide (" + source + ")"
	}
	for _, s := range f.sights(path) {
		if g, isGuarded := p.coverOf(s.path); isGuarded && hides(g) {
			return p.whyGuarded(s.path, g).Text()
		}
	}
	return ""
}

// whyNotShown explains a path at which sessions lack the host's file. Key is the setting that would allow the tool's use.
func (f Files) whyNotShown(path string, r route, key string) string {
	p, name := f.policy, f.policy.Display(filepath.Clean(path))
	unseen := p.unseen(r)
	if len(unseen) == 0 {
		return ownVersion(name)
	}
	answer := p.whyUnseen(filepath.Clean(path), r, unseen)
	if key == "rw" && unseen[len(unseen)-1] == r.real {
		dir := r.real
		for !exists(dir) {
			dir = parentOf(dir)
		}
		if answer.Fix = ""; p.tooWide(dir) == "" && !p.keptOut(dir) && !p.keptOut(path) {
			answer.Fix = p.addition("rw", dir)
		}
	}
	if answer.Access != api.Private {
		return answer.Text()
	}
	text := "commands have a home and a /tmp of their own, so " + name + " is another file for them than for file tools. Use a command to reach theirs"
	if f.own.Scratch != "" {
		text += ", or keep files that both need in " + f.own.Scratch
	}
	if answer.Fix != "" && (r.node.exists() || key == "rw") {
		text += ". The host's is outside the sandbox. " + answer.Fix
	}
	return text
}

func (f Files) whyNotWritten(path string, r route) string {
	p, clean := f.policy, filepath.Clean(path)
	// A tool may also remove or replace the symlink that the path ends with.
	entry := filepath.Join(routeOf(parentOf(clean)).real, filepath.Base(clean))
	if refusal := cmp.Or(f.whyProtected(entry), f.whyProtected(r.real), f.whyReserved(clean)); refusal != "" {
		return refusal
	}
	if f.isOwn(r.real, true) && f.isOwn(entry, true) {
		return ""
	}
	for _, target := range []string{r.real, entry} {
		switch s, isShown := f.find(target); {
		case !isShown || len(p.unseen(r)) > 0:
			return f.whyNotShown(path, r, "rw")
		case f.isCache(s.mount):
			return p.Display(target) + " is in a cache of the host's, which never changes from inside. Use a command, whose changes stay with the project"
		case s.mount.Kind != sandbox.MountWritable:
			return p.whySeen(s.path).Text()
		}
	}
	return ""
}

// whyProtected is about a path with no symlink before its last name.
func (f Files) whyProtected(path string) string {
	p := f.policy
	g, isGuarded := p.coverOf(path)
	switch {
	case isGuarded && g.Kind == sandbox.GuardHold && p.IsUnprotected(path):
		return ""
	case isGuarded && g.Kind == sandbox.GuardHold:
		return p.protectedText(path, "Change it with a command, whose version is held for `opty review`")
	case isGuarded:
		return p.whyGuarded(path, g).Text()
	case lstat(path).isLink() && slices.ContainsFunc(p.guards, func(g sandbox.Guard) bool { return g.Path == path }):
		return p.protectedText(path, "Make this change outside")
	}
	return f.whyReserved(path)
}

// whyReserved is about a path that is protected once it exists. If a command creates one, the user
// is warned. A file tool's write would pass for the user's own.
func (f Files) whyReserved(path string) string {
	p := f.policy
	tree, _ := p.hostMountAt(path)
	if tree.Kind != sandbox.MountWritable || p.IsUnprotected(path) {
		return ""
	}
	const advice = "Make it with a command, so that the user is told"
	if item, found := p.Protects(path); found && (item.Held || lstat(item.Path).isLink()) {
		return p.protectedText(path, advice)
	}
	if item, found := WouldProtect(tree.Path, path, tree.Path == p.GitDir, exists); found && item.Role != Settings {
		return p.protectedText(path, advice)
	}
	for _, own := range append(p.pluginHomes(), p.host.ConfigFile) {
		if within(path, routeOf(own).real) {
			return p.protectedText(path, "Make this change outside")
		}
	}
	for dir := parentOf(path); dir != "/"; dir = parentOf(dir) {
		if p.settingsDirs[dir] && isHeldSetting(path[len(dir)+1:]) {
			return p.protectedText(path, advice)
		}
	}
	return ""
}

// isHeldSetting reports whether a relative path is one of the held settings, or is in one.
func isHeldSetting(path string) bool {
	table, names := knownSettings, strings.Split(path, "/")
	for i, name := range names {
		entry := table[name]
		switch {
		case entry == nil:
			return false
		case entry.held && (len(names) == i+1 || names[i+1] != WorkTreesDir):
			return true
		}
		table = entry.inner
	}
	return false
}

// protectedText names the one path for unprotect, and not the whole directory that is protected.
func (p *Policy) protectedText(path, advice string) string {
	return fmt.Sprintf("%s is protected, since the host runs what it names. %s. To let file tools and commands write the host's, add unprotect = [%[1]q] to the config",
		p.Display(path), advice)
}
