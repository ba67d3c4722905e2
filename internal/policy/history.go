package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/sandbox"
)

// This file has what the history needs to know, so that an undo gives the host nothing at a
// protected path that a session has written.

// DefaultHistory is the space for a project's history, in bytes.
const DefaultHistory = 2 << 30

// Writes returns a test for the host's paths that a session with this policy can write from its start.
func (p *Policy) Writes() func(path string) bool {
	covers := map[string]sandbox.Guard{}
	for _, g := range p.guards {
		if g.Kind != sandbox.GuardPin {
			covers[g.Path] = g
		}
	}
	return func(path string) bool {
		for dir := path; dir != "/"; dir = parentOf(dir) {
			if g, isCovered := covers[dir]; isCovered {
				return g.Kind == sandbox.GuardHold && g.Source == g.Path
			}
		}
		return p.writable(path)
	}
}

// Protects returns the protected path that path is, or is in.
func (p *Policy) Protects(path string) (Protected, bool) {
	for dir := path; dir != "/"; dir = parentOf(dir) {
		if i, found := slices.BinarySearchFunc(p.Protected, dir, func(item Protected, dir string) int { return strings.Compare(item.Path, dir) }); found {
			item := p.Protected[i]
			return item, item.Role != Sealed && !item.omits(path)
		}
		if p.named[dir] != "" && dir != p.Project { // git's config names it, though it is missing
			return Protected{Path: dir, Role: GitInclude, Held: true, Tree: p.Project}, true
		}
	}
	return Protected{}, false
}

// omits is about the one directory in a held one that has ordinary files.
func (item Protected) omits(path string) bool {
	return item.Role == Settings && within(path, item.Path+"/"+WorkTreesDir)
}

// WouldProtect is Protects by the tables alone, for a path in a tree that may not exist now.
// Exists says what the tree will have. Settings count in any directory, since an agent may be started there.
func WouldProtect(tree, path string, isGitDir bool, exists func(path string) bool) (Protected, bool) {
	for dir := parentOf(path); within(dir, tree); dir = parentOf(dir) {
		first, rest, _ := strings.Cut(path[len(dir)+1:], "/")
		item := Protected{Path: dir + "/" + first, Tree: tree, Held: true}
		role, isGits := gitDirRoles[first]
		switch {
		case first == ".git" && rest == "":
			item.Role = GitLink
			return item, true
		case isGits && (filepath.Base(dir) == ".git" || isGitDir && dir == tree || looksLikeGitDir(dir, exists)):
			item.Role = role
			return item, true
		case knownSettings[first] == nil:
			continue
		}
		entry := knownSettings[first]
		if second, _, _ := strings.Cut(rest, "/"); entry.inner != nil && rest != "" {
			entry, item.Path = entry.inner[second], item.Path+"/"+second
		}
		if entry != nil && !item.omits(path) {
			item.Held, item.Omit = entry.held || entry.inner != nil, []string{WorkTreesDir, packagesDir}
			return item, true
		}
	}
	return Protected{}, false
}

func looksLikeGitDir(dir string, exists func(path string) bool) bool {
	return exists(dir+"/objects") && exists(dir+"/refs") || exists(dir+"/commondir") && (exists(dir+"/HEAD") || filepath.Base(parentOf(dir)) == "worktrees")
}

// gitDirRoles has the protected names of a git directory.
var gitDirRoles = map[string]Role{"config": GitConfig, "config.worktree": GitConfig, "hooks": GitHooks, "commondir": GitLink, "gitdir": GitLink}
