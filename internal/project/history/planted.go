package history

import (
	"maps"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/project/held"
)

// This file keeps undo from giving the host what a session wrote at a protected path.

// protection returns the protected path that a name is or is in, whether that exists now or not.
func (u *undo) protection(name string) (item policy.Protected, is bool) {
	path, top := u.pathOf(name), u.project
	if name[0] == '/' {
		top = string(u.GitDir)
	}
	if u.Policy != nil {
		if u.Policy.IsUnprotected(path) {
			return item, false
		}
		if item, is = u.Policy.Protects(path); is {
			return item, true
		}
	}
	return policy.WouldProtect(top, path, name[0] == '/', func(path string) bool {
		if step := u.steps[u.nameOf(path)]; step != nil {
			return step.after.exists()
		}
		return u.node(u.nameOf(path)).exists()
	})
}

// holdPlanted turns the steps that would restore such content into held versions.
func (u *undo) holdPlanted() error {
	for _, name := range slices.Sorted(maps.Keys(u.steps)) {
		step := u.steps[name]
		if isHeld(name) || !step.after.has(planted) || step.after.isDir() {
			continue
		}
		item, isProtected := u.protection(name)
		if !isProtected {
			continue
		}
		v, err := u.versionOf(name, step.after)
		switch v.Slot = item; {
		case err != nil:
			return err
		case u.isInert(v):
		case !item.Held:
			u.watched = append(u.watched, name)
		case item.Role == policy.GitConfig && v.Kind == held.File:
			u.holdGitKeys(step, v)
		default:
			u.hold(name, v)
			if delete(u.steps, name); step.before.isDir() { // it is in the way of the held version
				u.steps[name] = &change{name: name, before: step.before}
			}
		}
	}
	return nil
}

func (u *undo) hold(name string, v held.Version) {
	if u.heldBack = append(u.heldBack, name); u.steps[heldName("", name)] == nil || !u.steps[heldName("", name)].after.exists() {
		u.versions = append(u.versions, v)
	}
}

// plainKeys can neither run a program nor send data anywhere. Git needs the first ones to read a repository at all.
var plainKeys = []string{
	"core.repositoryformatversion", "core.filemode", "core.bare", "core.logallrefupdates", "core.ignorecase", "core.symlinks", "core.precomposeunicode",
	"extensions.objectformat", "extensions.refstorage", "extensions.worktreeconfig", "extensions.relativeworktrees",
	"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse", "branch.*.rebase", "branch.*.description", "user.name", "user.email", "gc.auto",
}

// keysToHold returns the others, as changes that remove them.
func (u *undo) keysToHold(v held.Version) (keys []gitconfig.Change) {
	for _, e := range gitconfig.Parse(v.Data) {
		isSubmodulesTree := e.Key == "core.worktree" && pathname.Within(fromDir(parentOf(v.Path), e.Value), u.project)
		if !e.In(plainKeys) && !isSubmodulesTree {
			keys = append(keys, gitconfig.Change{Key: e.Key})
		}
	}
	return keys
}

// holdGitKeys gives the host the plain keys, so that the repository works.
func (u *undo) holdGitKeys(step *change, v held.Version) {
	harmless, _ := gitconfig.Edit(v.Data, u.keysToHold(v)) // of a broken file, nothing
	u.rewritten[step.name] = append([]byte{}, harmless...)
	v.Data, v.GitKeys = held.FormatKeys(gitconfig.Compare(harmless, v.Data)), true
	u.hold(step.name, v)
}

// isInert recognises what git itself writes when it makes a repository, submodule or worktree.
func (u *undo) isInert(v held.Version) bool {
	dir, base := split(v.Path)
	switch {
	case v.Kind != held.File:
		return false
	case v.Slot.Role == policy.GitHooks:
		return strings.HasSuffix(base, ".sample")
	case v.Slot.Role == policy.GitConfig:
		return gitconfig.IsValid(v.Data) && len(u.keysToHold(v)) == 0
	case v.Slot.Role != policy.GitLink:
		return false
	case base == "commondir":
		return strings.HasSuffix(parentOf(dir), "/worktrees") && fromDir(dir, string(v.Data)) == parentOf(parentOf(dir))
	case base == "gitdir":
		return true
	}
	target, isLink := strings.CutPrefix(string(v.Data), "gitdir: ")
	name := u.nameOf(fromDir(dir, target))
	_, rest := u.inGit(name)
	return isLink && u.covers(name) && (strings.HasPrefix(rest, "/modules/") || strings.HasPrefix(rest, "/worktrees/"))
}
