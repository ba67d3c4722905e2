package policy

import (
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/sandbox"
)

const (
	runsPrograms = "git runs programs that it names"
	leadsToGit   = "it tells git where its config and hooks are"
)

// protectWorkTree guards all that makes git on the host run a program there.
func (b *builder) protectWorkTree(tree string) error {
	link := tree + "/.git"
	gitDir := b.gitDirOf(tree)
	common := commonDir(gitDir)
	if r := b.probe.follow(link); r.node.isDir() {
		b.listLinks(r, leadsToGit)
	} else {
		b.protectLink(link, tree == b.Project, gitDir != "" && (common != gitDir && b.isGitDir(common) || b.isModuleDir(gitDir)))
	}
	if gitDir == "" {
		return nil
	}
	if target := b.linkText(link, "gitdir: "); target != "" {
		link = target
	}
	b.pinRoute(b.probe.follow(link))
	b.workTrees[tree] = gitDir
	b.protectNamed(tree, gitDir)
	if err := b.protectGitDir(common); err != nil {
		return err
	}

	modules, _ := b.probe.read(tree + "/.gitmodules")
	for _, entry := range gitconfig.Parse(modules) {
		if !strings.HasSuffix(entry.Key, ".path") || !filepath.IsLocal(entry.Value) {
			continue
		}
		if err := b.protectRoot(b.probe.follow(tree + "/" + entry.Value).real); err != nil {
			return err
		}
	}
	return nil
}

// protectLink holds a file that leads git elsewhere. One that git has no cause to change is frozen.
func (b *builder) protectLink(path string, frozen, inert bool) {
	if _, found := b.list(path, GitLink, leadsToGit); found != nil && found.Role == GitLink {
		found.Inert = inert
	}
	if frozen {
		b.freeze(path, leadsToGit)
	} else {
		b.hold(path, GitLink, leadsToGit)
	}
}

// protectNamed holds the includes and hooks that a work tree's config names.
func (b *builder) protectNamed(tree, gitDir string) {
	b.gitConfigs = b.userGitConfigs()
	config := b.gitLoader(tree, gitDir).Load(append(b.userGitConfigs(), localGitConfigs(gitDir)...)...)
	if config.Incomplete {
		b.warn("the git config of %q is too large or too deep to follow, so files that it names may be unprotected", tree)
	}
	for _, file := range b.gitConfigs {
		b.hold(file, GitInclude, runsPrograms)
	}
	for _, s := range config.Settings {
		if s.Include != "" {
			b.hold(s.Include, GitInclude, "git's config includes it")
			b.noteNamed(s.Include, s.File)
		}
		for _, hooks := range b.hooksPaths(s, tree) {
			if filepath.Base(hooks) == "_" { // husky's stubs, which run the scripts beside them
				hooks = filepath.Dir(hooks)
			}
			b.hold(hooks, GitHooks, "git runs hooks from it (core.hooksPath)")
			b.noteNamed(hooks, s.File)
		}
	}
}

func (b *builder) noteNamed(path, config string) {
	if path != "" && config != "" {
		b.named[b.probe.follow(path).real] = b.probe.follow(config).real
	}
}

func (b *builder) protectGitDir(dir string) error {
	if !b.firstVisit(dir+"/config") || !b.writable(dir) {
		return nil
	}
	if b.gitReadOnly && !b.IsUnprotected(dir) && dir != b.Project && b.guard(sandbox.GuardFreeze, dir) {
		b.pinRoute(b.probe.follow(dir))
		b.note("protected", b.Display(dir), `git = "read-only"`)
	}
	b.protectLink(dir+"/commondir", true, false)
	b.protectRepoFiles(dir)
	if err := b.protectModules(dir+"/modules", dir); err != nil {
		return err
	}
	for _, entry := range b.probe.list(dir + "/worktrees") {
		if err := b.protectLinked(dir+"/worktrees/"+entry.Name(), dir); err != nil {
			return err
		}
	}
	return nil
}

// protectLinked protects a linked worktree, and the directory that git keeps for it.
func (b *builder) protectLinked(gitDir, common string) error {
	link := b.readLink(gitDir+"/gitdir", "")
	tree, onHost := filepath.Dir(link), filepath.Base(link) == ".git" && b.probe.lstat(link).isFile()
	if !onHost && within(link, "/tmp") && !b.showsAt(link) {
		return nil // made by a session in its own /tmp, so no git on the host uses it
	}
	removable := !onHost || b.writable(parentOf(tree)) && !within(b.Project, tree)
	if onHost && !b.showsAt(link) && !isKernelDir(link) {
		// Or gc and prune, which cannot see that tree, would take it for deleted.
		b.mounts = append(b.mounts, sandbox.Mount{Kind: sandbox.MountFile, Path: link, Source: "This worktree is outside the sandbox.\n"})
	}
	if removable {
		b.linked[gitDir] = gitDir
	}
	if removable && onHost && b.gitDirOf(tree) == gitDir {
		b.linked[tree] = gitDir
	}
	defer b.enter(gitDir)()
	b.protectLink(gitDir+"/commondir", !removable, b.readLink(gitDir+"/commondir", "") == common)
	b.protectLink(gitDir+"/gitdir", !removable, true)
	b.protectRepoFiles(gitDir)
	if err := b.protectModules(gitDir+"/modules", common); err != nil {
		return err
	}
	return b.protectRoot(tree)
}

// keepEnclosingWorkTrees takes back the right to remove a worktree that holds anything which is
// protected for another's sake. A session can make any directory look like a worktree.
func (b *builder) keepEnclosingWorkTrees() {
	keep := func(path, root string) {
		for ; path != "/" && len(b.linked) > 0; path = parentOf(path) {
			if path != root {
				delete(b.linked, path)
			}
		}
	}
	for path, root := range b.roots {
		keep(path, root)
	}
	for _, dir := range b.request.AgentDirs {
		keep(dir, "")
	}
}

// protectRepoFiles also serves a linked worktree's directory, whose config and hooks git
// reads as soon as its commondir is gone.
func (b *builder) protectRepoFiles(gitDir string) {
	b.hold(gitDir+"/config", GitConfig, runsPrograms)
	b.hold(gitDir+"/config.worktree", GitConfig, runsPrograms)
	b.hold(gitDir+"/hooks", GitHooks, "git runs these hooks")
}
