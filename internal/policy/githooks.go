package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

const hooksPath = "core.hookspath"

// gitHooks are the names in githooks(5).
var gitHooks = []string{
	"applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit", "prepare-commit-msg", "commit-msg", "post-commit",
	"pre-rebase", "post-checkout", "post-merge", "pre-push", "pre-receive", "update", "proc-receive", "post-receive", "post-update",
	"reference-transaction", "push-to-checkout", "pre-auto-gc", "post-rewrite", "sendemail-validate", "fsmonitor-watchman", "post-index-change",
	"p4-changelist", "p4-prepare-changelist", "p4-post-changelist", "p4-pre-submit",
}

// hooksPaths returns the directories that a setting may make git run hooks from. One that a
// later setting overrides counts too, since another shell, or an older git, may not read the later one.
func (b *builder) hooksPaths(s gitconfig.Setting, tree string) (dirs []string) {
	byBranch := !slices.ContainsFunc(s.Conditions, func(c string) bool { return !strings.HasPrefix(c, "onbranch:") })
	if s.Key != hooksPath || !s.Active && !byBranch {
		return nil
	}
	if dir := b.gitPath(s.Value, tree); dir != "" {
		dirs = append(dirs, dir)
	}
	if strings.HasPrefix(s.Value, gitconfig.OptionalPrefix) {
		dirs = append(dirs, tree+"/"+s.Value) // as a git that does not know the prefix reads it
	}
	return dirs
}

// shareGitHooks shows the user's hooks read-only, and warns of those that git inside would skip.
func (b *builder) shareGitHooks(v gitView) {
	hooks, isSet := v.inForce(hooksPath)
	template, _ := v.inForce("init.templatedir")
	for _, s := range v.Settings {
		switch {
		case s.Key == hooksPath:
			b.shareHooksDir(v, s, b.gitPath(s.Value, b.Project), s.Entry == hooks.Entry && s.File == hooks.File)
		case s.Key == template.Key && b.fixedGitPath(s.Value) != "":
			// The rest of a template stays outside, since its config may hold credentials.
			dir := b.fixedGitPath(s.Value)
			b.shareHooksDir(v, s, dir+"/hooks", s.Entry == template.Entry)
			if exclude := dir + "/info/exclude"; b.probe.follow(exclude).node.isFile() && b.userWrote(v, s) {
				b.showForGit(exclude, s.Key)
			}
		}
	}
	isLeftOut := strings.HasPrefix(hooks.Value, gitconfig.OptionalPrefix) && !b.probe.follow(b.gitPath(hooks.Value, b.Project)).node.exists()
	if (!isSet || isLeftOut) && b.GitDir != "" {
		b.shareHookLinks(b.GitDir+"/hooks", false, true)
	}
}

func (b *builder) shareHooksDir(v gitView, s gitconfig.Setting, dir string, inForce bool) {
	if dir == "" || !b.probe.follow(dir).node.isDir() {
		return
	}
	trusted := b.userWrote(v, s)
	if b.visibleInside(dir) || trusted && b.isOnlyForHooks(dir) && b.showForGit(dir, s.Key) {
		b.shareHookLinks(dir, trusted, inForce)
	} else if inForce {
		b.warnUnseen(s, dir, "git inside runs none of its hooks")
	}
}

// isOnlyForHooks tells a directory of hooks from one like ~/bin, which has hooks among other things.
func (b *builder) isOnlyForHooks(dir string) bool {
	target := b.probe.follow(dir).real
	if b.tooWide(target) != "" || within(b.Project, target) {
		return false
	}
	return strings.Contains(strings.ToLower(filepath.Base(target)), "hook") || !slices.ContainsFunc(b.probe.list(target), func(e fs.DirEntry) bool {
		name, _, _ := strings.Cut(e.Name(), ".")
		return !slices.Contains(gitHooks, name)
	})
}

// shareHookLinks looks after hooks that are symlinks. Git skips one that leads nowhere, and says nothing.
func (b *builder) shareHookLinks(dir string, trusted, inForce bool) {
	source := b.probe.follow(dir).real
	for _, entry := range b.probe.list(source) {
		if entry.Type() != fs.ModeSymlink || !slices.Contains(gitHooks, entry.Name()) {
			continue
		}
		link := source + "/" + entry.Name()
		r := b.probe.follow(link)
		target, err := os.Readlink(link)
		if err != nil || !r.node.isFile() || r.node.mode&0o111 == 0 {
			continue
		}
		// Where the directory is mounted at a symlink's place, a relative target starts from there.
		if base := source; !filepath.IsAbs(target) {
			if !b.showsAt(source) {
				base = b.inRealHome(dir)
			}
			target = filepath.Join(base, target)
		}
		switch at := b.inRealHome(target); {
		case b.visibleInside(target):
		case trusted && b.mayFollow(link) && !b.showsAt(at):
			b.mounts = append(b.mounts, readOnlyAt(at, r))
			b.note("git", b.Display(r.real), "the hook "+entry.Name()+" links to it")
		case inForce:
			b.warn("the git hook %q links to %q, which sessions cannot see, so git inside skips it. If you made that link, add --ro %[2]q", link, r.real)
		}
	}
}

// showForGit shows what a setting of the user's names, read-only, and reports whether sessions see it.
func (b *builder) showForGit(path, key string) bool {
	if b.visibleInside(path) {
		return true
	}
	r := b.probe.follow(path)
	if !b.mayFollow(path) || b.system.hidden(r.real) {
		return false
	}
	b.mounts = append(b.mounts, readOnlyAt(b.placeFor(path), r))
	b.note("git", b.Display(b.inRealHome(path)), "read-only, as "+key+" names it")
	return true
}
