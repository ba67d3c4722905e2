package policy

import (
	"maps"
	"slices"
	"strings"

	"opencode-pty-supervisor/sandbox"
)

// placeHolds turns the held paths into guards, now that all other guards are known. A hold
// has no Source yet, unless it shows the host's own path again within a copy.
func (b *builder) placeHolds() error {
	for _, dir := range b.probe.sealed {
		b.record(Protected{Path: dir, Name: dir, Role: Sealed, Reason: "opty cannot see what changed in it"})
	}
	b.keepEnclosingWorkTrees()
	c := copies{b, map[string]*Protected{}}
	for _, path := range slices.Sorted(maps.Keys(b.listed)) { // a directory before what is in it
		if p := b.listed[path]; c.holding(path) != nil || b.isHidden(path) && p.Role != Sealed {
			delete(b.listed, path)
		} else {
			c.place(p)
		}
	}
	for i, g := range b.guards {
		if outer := c.holding(g.Path); outer != nil && g.Kind != sandbox.GuardPin {
			omit(outer, &b.guards[i])
		}
	}
	b.guards = slices.DeleteFunc(b.guards, func(g sandbox.Guard) bool {
		return g.Kind == sandbox.GuardPin && (c.holding(g.Path) != nil || b.guarded[g.Path] != sandbox.GuardPin)
	})
	slices.SortStableFunc(b.guards, func(x, y sandbox.Guard) int {
		return strings.Count(x.Path, "/") - strings.Count(y.Path, "/")
	})
	for _, path := range slices.Sorted(maps.Keys(b.listed)) {
		b.Protected = append(b.Protected, *b.listed[path])
	}
	b.fitGitToCopies()
	return nil
}

// copies are the held directories. A nil entry is a directory in one that is not copied.
type copies struct {
	*builder
	dirs map[string]*Protected
}

// holding returns the held directory in whose copy sessions find path, or nil.
func (c copies) holding(path string) *Protected {
	for dir := parentOf(path); dir != "/" && len(c.dirs) > 0; dir = parentOf(dir) {
		if p, known := c.dirs[dir]; known {
			return p
		}
	}
	return nil
}

func (c copies) place(p *Protected) {
	if p.Dir && p.Role == Settings {
		p.Omit = []string{WorkTreesDir, packagesDir}
	}
	p.OmitSamples = p.Role == GitHooks && p.Path != c.GitDir+"/hooks" && c.isGitDir(parentOf(p.Path))
	kind := sandbox.GuardHold
	if p.Dir && slices.ContainsFunc(c.mounts, func(m sandbox.Mount) bool { return within(m.Path, p.Path) }) {
		kind = sandbox.GuardFreeze // a copy would cover that mount
	}
	if p.Held = p.Held && c.guard(kind, p.Path); !p.Held {
		return
	}
	if p.Held = kind == sandbox.GuardHold; !p.Held {
		c.note("protected", c.Display(p.Path), p.Reason)
		return
	}
	if c.note("protected", c.Display(p.Path), p.Reason+"; changes are held for review"); p.Dir {
		c.dirs[p.Path] = p
	}
	for _, name := range p.Omit {
		c.leaveToHost(p.Path+"/"+name, name == packagesDir)
	}
}

// leaveToHost shows one of the directories that are never copied.
func (c copies) leaveToHost(dir string, readOnly bool) {
	if !c.probe.lstat(dir).isDir() || c.guarded[dir] > sandbox.GuardPin {
		return
	}
	if readOnly && !c.IsUnprotected(dir) {
		c.guard(sandbox.GuardFreeze, dir)
		c.note("protected", c.Display(dir), "its packages are loaded by an agent")
		return
	}
	c.dirs[dir], c.guarded[dir] = nil, sandbox.GuardHold
	c.guards = append(c.guards, sandbox.Guard{Kind: sandbox.GuardHold, Path: dir, Source: dir, ID: c.probe.lstat(dir).id})
}

// omit keeps a frozen or hidden path out of a copy, where a session could move it away
// from its guard. The copy gets an empty stub, for the guard to be mounted on.
func omit(outer *Protected, g *sandbox.Guard) {
	if name := g.Path[len(outer.Path)+1:]; !slices.Contains(outer.Omit, name) {
		outer.Omit = append(outer.Omit, name)
	}
	if g.Kind == sandbox.GuardFreeze {
		g.Source = g.Path
	}
}

// fitGitToCopies prepares for held paths that git may track.
func (b *builder) fitGitToCopies() {
	b.intercept = slices.ContainsFunc(b.Protected, func(p Protected) bool {
		return p.Held && p.Role != GitConfig && (p.Role != GitHooks || !b.isGitDir(parentOf(p.Path)))
	})
	i := slices.IndexFunc(b.mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.MountFile && m.Path == b.gitConfigFile })
	// The index records each file's inode and owner. A copy has another inode, and root is
	// another user inside. Git would take those files for changed until it hashed them again.
	if i >= 0 && (b.intercept || b.host.root) {
		b.mounts[i].Source += "[core]\n\tcheckstat = minimal\n"
	}
}
