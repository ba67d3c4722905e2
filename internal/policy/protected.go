package policy

import (
	"io/fs"
	"path/filepath"

	"opencode-pty-supervisor/sandbox"
)

// A Role says how the host uses a protected path.
type Role uint8

// The roles.
const (
	// Settings are whatever has no other role.
	Settings Role = iota
	// GitConfig is a repository's own config, and GitInclude a file that a config includes.
	GitConfig
	GitInclude
	GitHooks
	// GitLink is a file that tells git where a repository is.
	GitLink
	// Sealed is a directory that opty cannot look into.
	Sealed
)

// A Protected is a path of the host's whose content the host may run, and which exists.
// Sessions get a version of their own if it is held. Otherwise it is frozen, or only watched.
type Protected struct {
	// Path has no symlink in it, unless it is one. Name is the path by which the host finds it.
	Path, Name string
	Role       Role
	// Reason says why it matters, as a clause.
	Reason    string
	Dir, Held bool
	// Tree is the outermost writable tree that it is in.
	Tree string
	// Omit are paths in a directory, relative to that, which are no part of it.
	Omit []string
	// OmitSamples leaves out the inactive hooks that git puts in every repository.
	OmitSamples bool
	// Inert says that a link of git's leads only where git's own links do.
	Inert bool
	// Placeholder says that it is a symlink of opty's, which stands for a missing file.
	Placeholder bool
}

// hold gives sessions their own version of what path leads to, and fixes the way there.
func (b *builder) hold(path string, role Role, reason string) {
	if b.holdPlaceholder(path, reason) {
		return
	}
	r, found := b.list(path, role, reason)
	if b.pinIfThere(path, r); found == nil || b.onlyGit || found.Held {
		return
	}
	// A copy must not stand in for a whole tree or repository, or for a socket.
	if mount, _ := b.hostMountAt(r.real); r.real == mount.Path || b.isGitDir(r.real) || !r.node.isDir() && !r.node.isFile() {
		b.freeze(path, reason)
		return
	}
	found.Held = true
	b.followLinks(r.real, 0, func(link, reason string) { b.hold(link, Settings, reason) })
}

// holdPlaceholder holds the link itself, as a file that sessions have yet to write.
func (b *builder) holdPlaceholder(path, reason string) bool {
	dir := b.probe.follow(parentOf(path))
	link := dir.real + "/" + filepath.Base(path)
	if b.host.IsPlaceholder == nil || !b.probe.lstat(link).isLink() || !b.host.IsPlaceholder(link) || b.IsUnprotected(link) {
		return false
	}
	if found := b.record(Protected{Path: link, Name: filepath.Clean(path), Reason: reason, Placeholder: true}); found != nil {
		found.Held = found.Held || !b.onlyGit
		b.listLinks(dir, reason)
		b.pinSteps(&step{dir.real, dir.last})
	}
	return true
}

// freeze makes what path leads to read-only, and fixes the way there.
func (b *builder) freeze(path, reason string) {
	r, found := b.list(path, Settings, reason)
	if b.pinIfThere(path, r); found != nil && !b.onlyGit && b.guard(sandbox.GuardFreeze, r.real) {
		b.note("protected", b.Display(r.real), reason)
		b.followLinks(r.real, 0, b.freeze)
	}
}

// watch only has a change reported.
func (b *builder) watch(path string, role Role, reason string) {
	if _, found := b.list(path, role, reason); found != nil {
		b.note("watched", b.Display(path), reason)
	}
}

func (b *builder) pinIfThere(path string, r route) {
	if r.node.exists() && !b.IsUnprotected(path) && !b.IsUnprotected(r.real) {
		b.pinRoute(r)
	}
}

// list records what path leads to, and the symlinks on the way, as far as sessions could
// change them. It returns the record of the first, or nil.
func (b *builder) list(path string, role Role, reason string) (route, *Protected) {
	r := b.probe.follow(path)
	if b.IsUnprotected(path) || b.IsUnprotected(r.real) {
		return r, nil
	}
	if b.listLinks(r, reason); r.real == b.Project || !r.node.exists() {
		return r, nil
	}
	return r, b.record(Protected{Path: r.real, Name: filepath.Clean(path), Role: role, Reason: reason, Dir: r.node.isDir()})
}

func (b *builder) listLinks(r route, reason string) {
	for _, link := range r.links {
		b.record(Protected{Path: link, Name: link, Reason: reason})
	}
}

// record returns the first record of a path, or nil if sessions cannot write there.
func (b *builder) record(p Protected) *Protected {
	tree, _ := b.hostMountAt(p.Path)
	if tree.Kind != sandbox.MountWritable {
		return nil
	}
	if b.listed[p.Path] == nil {
		if p.Tree = b.outermost(tree.Path); !p.Dir {
			b.probe.dependOnContent(p.Path)
		}
		b.listed[p.Path], b.roots[p.Path] = &p, b.root
	} else if b.roots[p.Path] != b.root {
		b.roots[p.Path] = ""
	}
	return b.listed[p.Path]
}

// outermost returns the largest writable tree around one, so that a --rw within the
// project does not change what a path belongs to.
func (b *builder) outermost(tree string) string {
	if outer, _ := b.hostMountAt(parentOf(tree)); outer.Kind == sandbox.MountWritable && outer.Path != tree {
		return b.outermost(outer.Path)
	}
	return tree
}

// followLinks extends a directory's protection to what its symlinks lead to.
func (b *builder) followLinks(dir string, depth int, protect func(link, reason string)) {
	if depth >= linkSearchDepth || !b.probe.lstat(dir).isDir() || b.isGitDir(dir) {
		return
	}
	for _, entry := range b.probe.list(dir) {
		if path := dir + "/" + entry.Name(); entry.Type() == fs.ModeSymlink {
			protect(path, "the protected "+b.Display(path)+" links to it")
		} else if entry.IsDir() && entry.Name() != packagesDir && (depth > 0 || entry.Name() != WorkTreesDir) {
			b.followLinks(path, depth+1, protect)
		}
	}
}
