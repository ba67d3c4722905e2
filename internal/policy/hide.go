package policy

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"opencode-pty-supervisor/sandbox"
)

// matchHidden finds what the user's patterns match, before any step asks what is hidden.
func (b *builder) matchHidden() error {
	for _, pattern := range b.hidden {
		paths := b.matches(pattern.value)
		if b.probe.search.exceeded {
			return fmt.Errorf("hide %q (%s) makes ** search more than %d directories or %d names; "+
				`begin it with the directories to search, as in "{apps,packages}/**/.env", or use * for each level`,
				pattern.value, pattern.source, maxSearchedDirs, maxSearchedNames)
		}
		if len(paths) > maxGuards {
			return fmt.Errorf("hide %q (%s) matches %d paths, and the limit is %d; hide their directories instead", pattern.value, pattern.source, len(paths), maxGuards)
		}
	}
	return nil
}

// hide covers the files that the user chose, and other projects' private homes.
func (b *builder) hide() error {
	b.hidePath(b.host.StateDir, "it holds the private homes of all projects")
	if usual := b.host.Home + "/.local/state/opencode-pty"; usual != b.host.StateDir {
		b.hidePath(usual, "it tells `opty mcp` where your config is")
	}
	for _, secret := range b.secrets {
		b.hidePath(secret.value, secret.source)
	}
	hidden := map[string]bool{}
	for _, pattern := range b.hidden {
		for _, path := range b.matches(pattern.value) {
			r := b.probe.follow(path)
			if b.plantedLink(r) != "" && (within(b.Project, r.real) || b.system.shows(r.real) && !b.writable(r.real)) {
				continue // or a session's symlink could take the system from all later ones
			}
			if path == b.Project {
				return fmt.Errorf("hide %q (%s) would hide the project itself", pattern.value, pattern.source)
			}
			if within(b.Project, r.real) {
				continue
			}
			if b.hidePath(path, pattern.source) {
				hidden[r.real] = true
			}
			for _, tree := range b.trees {
				if tree.Path != r.real && within(tree.Path, r.real) && b.hidePath(tree.Path, pattern.source) {
					b.warnOnce("%s appears empty, since hide %q (%s) covers it", b.Display(tree.Path), b.Display(pattern.value), pattern.source)
				}
			}
		}
	}
	b.denyTracked(hidden)
	// What should be guarded in these is unknown, and a session could open them again.
	for _, dir := range b.probe.sealed {
		if b.writable(dir) && int(b.probe.lstat(dir).uid) == os.Geteuid() && b.hidePath(dir, "opty cannot look into it") {
			b.warn("%s appears empty inside, because opty cannot look into it; run chmod u+rx on it", b.Display(dir))
		}
	}
	b.guards = slices.DeleteFunc(b.guards, func(g sandbox.Guard) bool { return b.isHidden(parentOf(g.Path)) })
	return nil
}

func (b *builder) isHidden(path string) bool {
	for ; path != "/"; path = parentOf(path) {
		if b.guarded[path] == sandbox.GuardHide {
			return true
		}
	}
	return false
}

// matches also reads a relative pattern from each work tree around the project,
// since a session can make a subdirectory pass for a project of its own.
func (b *builder) matches(pattern string) []string {
	if paths, known := b.matched[pattern]; known {
		return paths
	}
	paths := b.probe.glob(b.inProject(pattern))
	for dir := filepath.Dir(b.Project); !filepath.IsAbs(pattern) && b.tooWide(dir) == ""; dir = filepath.Dir(dir) {
		if b.probe.lstat(dir + "/.git").exists() {
			paths = append(paths, b.probe.glob(filepath.Join(escapeGlob(dir), pattern))...)
		}
	}
	b.matched[pattern] = slices.Compact(paths)
	return b.matched[pattern]
}

// hiddenBy returns where the pattern is set that covers a path, whether or not that exists, or "".
func (p *Policy) hiddenBy(path string) string {
	for _, pattern := range p.hidden {
		absolute := p.inProject(pattern.value)
		for dir := path; !within(p.Project, dir); dir = parentOf(dir) {
			if doublestar.MatchUnvalidated(absolute, dir) {
				return pattern.source
			}
		}
	}
	return ""
}

// hidesAnyOf reports whether the user hides a path, or something in it.
func (b *builder) hidesAnyOf(path string) bool {
	return slices.ContainsFunc(b.hidden, func(pattern sourced) bool {
		return slices.ContainsFunc(b.matches(pattern.value), func(match string) bool {
			r := b.probe.follow(match)
			return r.node.exists() && (within(path, r.real) || within(r.real, path))
		})
	})
}

// hidePath reports whether there was something to hide at its own place.
func (b *builder) hidePath(path, reason string) bool {
	r := b.probe.follow(path)
	// A toolchain that is a symlink in the home is mounted at the link's path.
	for _, m := range b.mounts {
		if m.Kind == sandbox.MountReadOnly && m.Source != m.Path && r.node.exists() && within(r.real, m.Source) {
			inside := m.Path + r.real[len(m.Source):]
			b.guards = append(b.guards, sandbox.Guard{Kind: sandbox.GuardHide, Path: inside, ID: r.node.id})
			b.note("hidden", b.Display(inside), reason)
		}
	}
	if _, mounted := b.hostMountAt(r.real); !r.node.exists() || !mounted && (!b.system.shows(r.real) || within(r.real, b.host.Home)) {
		return false
	}
	b.pinRoute(r)
	beneath := func(path string) bool { return path != r.real && within(path, r.real) }
	b.mounts = slices.DeleteFunc(b.mounts, func(m sandbox.Mount) bool { return beneath(m.Path) && !within(b.Project, m.Path) })
	added := b.guard(sandbox.GuardHide, r.real)
	if added {
		b.note("hidden", b.Display(r.real), reason)
	}
	return added
}

func hides(g sandbox.Guard) bool { return g.Kind == sandbox.GuardHide || g.Kind == sandbox.GuardDeny }

// denyTracked makes those of the hidden paths unreadable that git tracks, or in which it
// tracks something. Git would take them for emptied, and commit that.
func (b *builder) denyTracked(hidden map[string]bool) {
	tracked := b.tracked(hidden, b.probe.dependOnContent)
	for i, g := range b.guards {
		if g.Kind == sandbox.GuardHide && tracked[g.Path] {
			b.guards[i].Kind = sandbox.GuardDeny
		}
	}
	if len(tracked) > 0 {
		name := b.Display(slices.Min(slices.Collect(maps.Keys(tracked))))
		b.warn("%s is hidden but tracked, so git inside cannot read it, and refuses to add it or to `commit -a`. "+
			"To have git pass over it, run outside: git ls-files -z %[1]q | git update-index -z --skip-worktree --stdin", name)
	}
}
