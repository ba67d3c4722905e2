package policy

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/bmatcuk/doublestar/v4"

	"opencode-pty-supervisor/sandbox"
)

// maxGuards is half of the kernel's usual limit on the mounts of a namespace, since each
// guard is a mount and the host has mounts too.
const maxGuards = 50_000

// pinRoute keeps each step from being renamed or replaced, which would make the
// path lead elsewhere.
func (b *builder) pinRoute(r route) { b.pinSteps(r.last) }

func (b *builder) pinSteps(last *step) {
	if last == nil || b.pinned[last] {
		return
	}
	b.pinned[last] = true
	b.pinSteps(last.before)
	if m, _ := b.hostMountAt(last.path); m.Kind == sandbox.MountWritable && m.Path != last.path {
		b.guard(sandbox.GuardPin, last.path)
	}
}

// strength orders the guards: each does all that a weaker one does.
var strength = map[sandbox.GuardKind]int{sandbox.GuardPin: 1, sandbox.GuardHold: 2, sandbox.GuardFreeze: 3, sandbox.GuardHide: 4, sandbox.GuardReplace: 5}

// guard reports whether it added something new.
func (b *builder) guard(kind sandbox.GuardKind, path string) bool {
	for dir := path; dir != "/"; dir = parentOf(dir) {
		was, ok := b.guarded[dir]
		if ok && strength[was] >= strength[kind] && (strength[was] > strength[sandbox.GuardHold] || dir == path) {
			return false
		}
	}
	b.guarded[path] = kind
	b.guards = append(b.guards, sandbox.Guard{Kind: kind, Path: path, ID: b.probe.lstat(path).id})
	return true
}

func (b *builder) checkGuardCount() error {
	if len(b.guards) <= maxGuards {
		return nil
	}
	hidden := 0
	for _, g := range b.guards {
		if g.Kind == sandbox.GuardHide {
			hidden++
		}
	}
	return fmt.Errorf("%d hidden paths, and the protected paths of %d repositories, need more mounts than the limit of %d. "+
		"Hide a directory instead of its files, or choose a smaller project with --project", hidden, b.repositories, maxGuards)
}

// IsUnprotected reports whether the user lets sessions write path on the host.
func (p *Policy) IsUnprotected(path string) bool {
	return slices.ContainsFunc(p.unprotected, func(pattern string) bool {
		for dir, pattern := filepath.Clean(path), p.inProject(pattern); dir != "/"; dir = parentOf(dir) {
			if doublestar.MatchUnvalidated(pattern, dir) {
				return true
			}
		}
		return false
	})
}

func (p *Policy) inProject(pattern string) string {
	if filepath.IsAbs(pattern) {
		return pattern
	}
	return filepath.Join(escapeGlob(p.Project), pattern)
}
