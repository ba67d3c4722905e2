package policy

import (
	"maps"
	"path/filepath"
	"slices"

	"opencode-pty-supervisor/sandbox"
)

// This file has what it takes to keep up with a project while its sessions run.

// Refreshed returns the policy that the same request gets now.
func (p *Policy) Refreshed() (*Policy, error) { return p.resolver.Resolve(p.request) }

// Holds reports whether the files that the policy was made from are as they were.
func (p *Policy) Holds() bool { return p.probe.holds() }

// DependsOn reports whether a change to path can make for another policy.
func (p *Policy) DependsOn(path string) bool { return p.probe.dependsOn(path) }

// Dirs returns the directories in which such changes are to be expected: those in the
// writable trees, and those with a config of git's.
func (p *Policy) Dirs() (dirs []string) {
	for path, n := range p.probe.seen {
		if n.isDir() && p.writable(path) {
			dirs = append(dirs, path)
		}
	}
	for _, file := range p.gitConfigs {
		dirs = append(dirs, parentOf(file))
	}
	return dirs
}

// Nested returns a policy that only lists git's files in repositories which p does not
// look for. Each is given by its work tree, or by its git directory if it has none.
func (p *Policy) Nested(repositories []string) *Policy {
	b := newBuilder(&Policy{host: p.host, system: p.system, Project: p.Project, mounts: slices.Clone(p.trees), unprotected: p.unprotected}, p.request)
	b.onlyGit = true
	for _, dir := range repositories { // past a limit, what has been listed is still worth watching
		if b.probe.lstat(dir + "/.git").exists() {
			_ = b.protectRoot(dir)
		} else if b.isGitDir(dir) {
			_ = b.protectGitDir(dir)
		}
	}
	_ = b.placeHolds()
	return b.Policy
}

// Knows reports whether the policy protects the repository with that work tree.
func (p *Policy) Knows(workTree string) bool { return p.workTrees[workTree] != "" }

// NewlyNamed returns the directories and files that git's config has come to name since the
// older policy, each with the config that names it.
func (p *Policy) NewlyNamed(older *Policy) map[string]string {
	named := maps.Clone(p.named)
	maps.DeleteFunc(named, func(path, _ string) bool { return older.named[path] != "" })
	return named
}

// IsLinkedWorkTree reports whether path is a worktree that git may move or remove, or the
// directory that git keeps for one. It returns the file there that records where the worktree is.
func (p *Policy) IsLinkedWorkTree(path string) (record string, is bool) {
	gitDir, is := p.linked[path]
	return gitDir + "/gitdir", is
}

// WorkTreeOf returns the innermost of the known work trees that holds path, or "".
func (p *Policy) WorkTreeOf(path string) string {
	for dir := parentOf(path); dir != "/"; dir = parentOf(dir) {
		if p.Knows(dir) {
			return dir
		}
	}
	return ""
}

// WorkTreeFor returns the known work tree that has that git directory, or "".
func (p *Policy) WorkTreeFor(gitDir string) string {
	for tree, dir := range p.workTrees {
		if dir == gitDir {
			return tree
		}
	}
	return ""
}

// Guards returns the policy's own guards, without those for the system. Do not change them.
func (p *Policy) Guards() []sandbox.Guard { return p.guards }

// Protectable reports whether sessions could create path, and should not.
func (p *Policy) Protectable(path string) bool { return p.writable(path) && !p.IsUnprotected(path) }

// GuardsFor returns the guards that freeze a path which has appeared since the
// policy was resolved. Its directory has no symlink in it.
func (p *Policy) GuardsFor(path string) (guards []sandbox.Guard) {
	if !p.Protectable(path) {
		return nil
	}
	tree, _ := p.hostMountAt(path)
	for kind := sandbox.GuardFreeze; path != tree.Path; kind, path = sandbox.GuardPin, filepath.Dir(path) {
		guards = slices.Insert(guards, 0, sandbox.Guard{Kind: kind, Path: path, ID: lstat(path).id})
	}
	return guards
}

// Workdir returns the real path of the directory that the policy was made for.
func (p *Policy) Workdir() string { return p.request.Dir }
