package policy

import (
	"slices"
	"strings"

	"opencode-pty-supervisor/sandbox"
)

// toolDirs are where tools keep their own files in a home, as in any directory at its
// top whose name begins with a dot. They stay writable even on the way to a project.
var toolDirs = []string{".local/share", ".local/state", "go"}

// sealAncestors makes the directories on the way to the project read-only. They belong to
// the private home or /tmp, but look like the host's, so a file that a command wrote beside
// the project would be lost. The same goes for other trees in the home's visible directories.
func (b *builder) sealAncestors() error {
	for _, m := range b.mounts {
		isProject := m.Path == b.Project || m.Path == b.GitDir
		if !isProject && !slices.Contains(b.trees, m) {
			continue
		}
		if dir := b.firstToSeal(m.Path, isProject); dir != "" && !b.showsAt(dir) && !slices.Contains(b.sealedDirs, dir) {
			b.sealedDirs = append(b.sealedDirs, dir)
			b.note("read-only", b.Display(dir), "it only leads to "+m.Path)
		}
	}
	return nil
}

// pinAncestors keeps the session from moving a writable tree by renaming a directory of the
// private home or /tmp above it. Its guards are put back by path, and would then be missed.
func (b *builder) pinAncestors() error {
	for _, tree := range b.WritableTrees() {
		for _, dir := range b.privateDirsAbove(tree) {
			sealed := slices.ContainsFunc(b.sealedDirs, func(sealed string) bool { return within(dir, sealed) })
			if !sealed && dir != tree && dir != b.host.Home && b.firstVisit("private "+dir) {
				b.guards = append(b.guards, sandbox.Guard{Kind: sandbox.GuardPin, Path: dir})
			}
		}
	}
	return nil
}

// privateDirsAbove returns the mount point of a tree and the directories above it, as far
// as they are stored in the private home or a temporary directory.
func (p *Policy) privateDirsAbove(tree string) (dirs []string) {
	for dir := tree; dir != "/"; dir = parentOf(dir) {
		if _, shown := p.hostMountAt(parentOf(dir)); !shown && p.stored(Storage{}, dir) != "" {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// stored returns the host's path for an entry of the private home or a temporary directory, or "".
func (p *Policy) stored(storage Storage, path string) string {
	for _, base := range [][2]string{{p.host.Home, storage.Home}, {"/tmp", storage.Tmp}, {"/var/tmp", storage.VarTmp}} {
		if rest, ok := strings.CutPrefix(path, base[0]+"/"); ok {
			return base[1] + "/" + rest
		}
	}
	return ""
}

// Footings returns the host's paths of the stored directories on which the writable trees
// are mounted. If one is removed or renamed, sessions lose that tree.
func (p *Policy) Footings(storage Storage) (paths []string) {
	for _, tree := range p.WritableTrees() {
		for _, dir := range p.privateDirsAbove(tree) {
			paths = append(paths, p.stored(storage, dir))
		}
	}
	return paths
}

// firstToSeal returns the outermost directory above a tree that should be read-only, or "".
func (b *builder) firstToSeal(tree string, isProject bool) string {
	base := b.host.Home
	for _, tmp := range []string{"/tmp", "/var/tmp"} {
		if isProject && within(tree, tmp) && !within(tree, b.host.Home) {
			base = tmp
		}
	}
	if !within(parentOf(tree), base) {
		return ""
	}
	dir := base
	for name := range strings.SplitSeq(strings.TrimPrefix(parentOf(tree), base), "/") {
		if name == "" {
			continue
		}
		dir += "/" + name
		inHome, _ := strings.CutPrefix(dir, b.host.Home+"/")
		if forTools := inHome == name && name[0] == '.' || slices.Contains(toolDirs, inHome); !forTools {
			return dir
		}
		if !isProject {
			break
		}
	}
	return ""
}

// HomePaths returns the paths at which something is mounted in the private home, relative to that.
func (p *Policy) HomePaths() (paths []string) {
	add := func(path string) {
		if inHome, ok := strings.CutPrefix(path, p.host.Home+"/"); ok {
			paths = append(paths, inHome)
		}
	}
	for _, m := range p.mounts {
		add(m.Path)
	}
	for _, cache := range p.Caches {
		add(cache.Path)
	}
	return paths
}
