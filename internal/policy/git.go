package policy

import (
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// outsideGitDir returns the directory that the project's .git link needs beyond
// the project. A session can write the link, so it counts only if the directory
// is in a place where git puts such, and points back.
func (b *builder) outsideGitDir() string {
	link := b.Project + "/.git"
	gitDir := b.gitDirOf(b.Project)
	if !b.probe.lstat(link).exists() || within(gitDir, b.Project) {
		return ""
	}
	if gitDir == "" {
		b.warn("%q is no link to a git directory, but makes %q a project of its own; remove it if you did not make it", link, b.Project)
		return ""
	}
	if b.probe.lstat(link).isFile() {
		if common := commonDir(gitDir); common != gitDir && b.isGitDir(common) && b.readLink(gitDir+"/gitdir", "") == link &&
			!within(b.Project, gitDir) && b.tooWide(common) == "" {
			return common
		}
		if b.isModuleDir(gitDir) && b.workTreeOf(gitDir) == b.Project {
			return gitDir
		}
	}
	b.warn("ignoring %q: it points to %q, which is not a worktree or submodule that points back. If you trust it, add --rw with that path", link, gitDir)
	return ""
}

// gitDirOf returns the real path that a work tree's .git leads to, or "".
func (b *builder) gitDirOf(workTree string) string {
	if r := b.probe.follow(workTree + "/.git"); r.node.isDir() {
		return r.real
	}
	return b.readLink(workTree+"/.git", "gitdir: ")
}

// readLink follows a file that holds a path, relative to the file or absolute.
func (b *builder) readLink(file, prefix string) string {
	if target := b.linkText(file, prefix); target != "" {
		return b.probe.follow(target).real
	}
	return ""
}

func (b *builder) linkText(file, prefix string) string {
	data, _ := b.probe.read(file)
	target, ok := strings.CutPrefix(strings.TrimRight(string(data), "\r\n"), prefix)
	if !ok || target == "" || len(target) > 4096 {
		return ""
	}
	return b.fromDir(filepath.Dir(file), target)
}

// fromDir reads a path as git does. It leaves ".." for follow to resolve.
func (b *builder) fromDir(dir, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return b.host.Home + "/" + rest
	}
	if filepath.IsAbs(path) {
		return path
	}
	return dir + "/" + path
}

// commonDir goes by where gitDir lies, never by its commondir file.
func commonDir(gitDir string) string {
	if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" {
		return filepath.Dir(parent)
	}
	return gitDir
}

// isGitDir goes by what can be pinned, unlike HEAD.
func (b *builder) isGitDir(dir string) bool {
	return b.probe.lstat(dir+"/config").isFile() && b.probe.lstat(dir+"/objects").exists() && b.probe.lstat(dir+"/refs").exists()
}

func (b *builder) isModuleDir(gitDir string) bool {
	for dir := filepath.Dir(gitDir); dir != "/"; dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "modules" && b.isGitDir(commonDir(filepath.Dir(dir))) {
			return b.isGitDir(gitDir) && !within(b.Project, gitDir)
		}
	}
	return false
}

func (b *builder) workTreeOf(gitDir string) string {
	if tree := b.loadGitConfig(gitDir, gitDir+"/config", gitDir+"/config.worktree").Get("core.worktree"); tree != "" {
		return b.probe.follow(b.fromDir(gitDir, tree)).real
	}
	return ""
}

func (b *builder) loadGitConfig(gitDir string, files ...string) gitconfig.Config {
	return gitconfig.Loader{Home: b.host.Home, GitDir: gitDir, ReadFile: b.probe.read}.Load(files...)
}

func (p *Policy) configHome() string { return filepath.Dir(filepath.Dir(p.host.ConfigFile)) }
