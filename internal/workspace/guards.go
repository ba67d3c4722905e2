package workspace

import (
	"cmp"
	"errors"
	"slices"

	"opencode-pty-supervisor/sandbox"
)

// A guardPost is a sandbox as its watch and its keeper know it.
type guardPost struct{ *Sandbox }

// Guard implements keeper.Cell.
func (p guardPost) Guard(guards []sandbox.Guard) {
	p.renewing.Lock()
	defer p.renewing.Unlock()
	paths := make([]string, len(guards))
	for i, g := range guards {
		paths[i] = g.Path
	}
	p.mu.Lock()
	p.guards = append(without(p.guards, paths), guards...)
	slices.SortStableFunc(p.guards, func(a, b sandbox.Guard) int { return len(a.Path) - len(b.Path) })
	p.mu.Unlock()
	p.check(errors.Join(p.watched.Add(guardedPaths(guards)), p.Launcher.Renew(guards)))
}

// Unguard implements keeper.Cell.
func (p guardPost) Unguard(paths []string) {
	p.renewing.Lock()
	defer p.renewing.Unlock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.guards = without(p.guards, paths)
}

func without(guards []sandbox.Guard, paths []string) []sandbox.Guard {
	paths = slices.Sorted(slices.Values(paths))
	return slices.DeleteFunc(slices.Clone(guards), func(g sandbox.Guard) bool {
		_, found := slices.BinarySearch(paths, g.Path)
		return found
	})
}

// Processes implements keeper.Cell.
func (p guardPost) Processes() []string { return p.Launcher.Processes() }

// Move implements keeper.Cell.
func (p guardPost) Move(from, to string) error { return p.Launcher.Move(from, to) }

// FlushGuards returns once the observer and the ward have heard of all that the host has done.
func (s *Sandbox) FlushGuards() { s.watched.Flush() }

// Replaced puts back the guards that the kernel dropped.
func (p guardPost) Replaced(paths []string) {
	if <-p.built; p.err != nil {
		return
	}
	p.renewing.Lock()
	defer p.renewing.Unlock()
	slices.Sort(paths)
	p.mu.Lock()
	guards := slices.DeleteFunc(slices.Clone(p.guards), func(g sandbox.Guard) bool {
		_, replaced := slices.BinarySearch(paths, g.Path)
		return !replaced
	})
	p.mu.Unlock()
	for i := range guards {
		guards[i].Uncover = false
	}
	p.check(p.Launcher.Renew(guards))
}

func (p guardPost) check(err error) {
	p.mu.Lock()
	observer := p.observer
	if observer != nil {
		p.lost = cmp.Or(p.lost, err)
	}
	p.mu.Unlock()
	if err != nil && observer != nil {
		observer.GuardLost(err)
	}
}

// Settled reports a guard that was off for a moment.
func (p guardPost) Settled(path string, written bool) {
	p.mu.Lock()
	observer, ward := p.observer, p.ward
	i := slices.IndexFunc(p.guards, func(g sandbox.Guard) bool { return g.Path == path })
	isHidden := i >= 0 && (p.guards[i].Kind == sandbox.GuardHide || p.guards[i].Kind == sandbox.GuardDeny)
	p.mu.Unlock()
	if isHidden && observer != nil {
		observer.Revealed(path)
	} else if i >= 0 && ward != nil {
		ward.Lapsed(path, written)
	}
}
