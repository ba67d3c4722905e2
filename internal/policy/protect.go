package policy

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"opencode-pty-supervisor/sandbox"
)

// protectedPaths are what the host executes without being asked, besides git's
// files. They are read-only where they exist, and reported where they appear.
var protectedPaths = []struct{ path, reader string }{
	{".opencode", "OpenCode"},
	{"opencode.json", "OpenCode"},
	{"opencode.jsonc", "OpenCode"},
	{".mcp.json", "an agent with MCP"},
	{".claude/settings.json", "Claude Code"},
	{".claude/settings.local.json", "Claude Code"},
	{".claude/hooks", "Claude Code"},
	{".codex/config.toml", "Codex"},
	{".codex/hooks.json", "Codex"},
	{".cursor/mcp.json", "Cursor"},
	{".cursor/hooks.json", "Cursor"},
	{".cursor/hooks", "Cursor"},
	{".gemini/settings.json", "Gemini CLI"},
	{".github/hooks", "Copilot"},
	{".kiro/settings/mcp.json", "Kiro"},
	{".roo/mcp.json", "Roo Code"},
	{".vscode/mcp.json", "VS Code"},
	{".windsurf/hooks.json", "Windsurf"},
}

// watchedPaths are edited in ordinary work, so a change is only reported.
var watchedPaths = []struct{ path, reader string }{
	{".envrc", "direnv"},
	{".vscode/tasks.json", "VS Code"},
	{".vscode/launch.json", "VS Code"},
	{".vscode/settings.json", "VS Code"},
	{".zed/tasks.json", "Zed"},
	{".zed/settings.json", "Zed"},
	{".pre-commit-config.yaml", "pre-commit"},
	{"lefthook.yml", "lefthook"},
}

// Bounds on looking through directories.
const (
	repoSearchDepth = 2
	// repoSearchDirs counts only the directories that turn out to be no repositories.
	repoSearchDirs  = 4096
	maxRepositories = 5000
	linkSearchDepth = 3
)

func (b *builder) protect() error {
	b.freeze(b.host.ConfigFile, "it is opty's own config")
	for _, program := range b.host.Programs {
		// In the project they are its build's output, like any other.
		if b.writable(program) && !within(program, b.Project) {
			b.freeze(program, "it is opty's own program")
		}
	}
	for _, suffix := range []string{"", ".lock", ".start"} {
		if path := b.host.Socket + suffix; b.host.Socket != "" && b.writable(b.probe.follow(filepath.Dir(path)).real) {
			b.freeze(path, "it is opty's own socket")
		}
	}
	for _, dir := range []string{b.configHome() + "/opencode", lookupEnv(b.request.Environ, "OPENCODE_CONFIG_DIR")} {
		if filepath.IsAbs(dir) {
			b.freeze(dir, "it is OpenCode's own config, with opty's plugin")
		}
	}
	for _, m := range slices.Clone(b.mounts) {
		if m.Kind != sandbox.MountWritable || !b.probe.lstat(m.Path).isDir() {
			continue
		}
		if err := b.protectTree(m.Path); err != nil {
			return err
		}
	}
	// Agents also read their settings on the way up from where they were started.
	for _, dir := range append([]string{b.request.Dir}, b.request.AgentDirs...) {
		for ; dir != "/"; dir = filepath.Dir(dir) {
			if b.writable(dir) {
				b.protectSettings(dir)
			}
		}
	}
	return nil
}

// protectTree looks for repositories a little way down, unless dir is one.
func (b *builder) protectTree(dir string) error {
	// A session can make any directory look bare, so that must take nothing away.
	err := b.protectRoot(dir)
	if b.isGitDir(dir) && !b.probe.lstat(dir+"/.git").exists() {
		b.pinRoute(b.probe.follow(dir + "/objects/info"))
		b.pinRoute(b.probe.follow(dir + "/refs/heads"))
		return cmp.Or(err, b.protectGitDir(dir))
	}
	level, budget := []string{dir}, repoSearchDirs
	for depth := 0; depth < repoSearchDepth && err == nil && !b.probe.lstat(dir+"/.git").exists(); depth++ {
		var next []string
		for _, parent := range level {
			for _, entry := range b.probe.list(parent) {
				if !entry.IsDir() || entry.Name() == "node_modules" || budget == 0 || err != nil {
					continue
				}
				if sub := parent + "/" + entry.Name(); b.probe.lstat(sub + "/.git").exists() {
					err = b.protectRoot(sub)
				} else {
					next, budget = append(next, sub), budget-1
				}
			}
		}
		level = next
	}
	if budget == 0 {
		b.note("protected", b.Display(dir), fmt.Sprintf("the search for repositories ended after %d other directories", repoSearchDirs))
	}
	return err
}

// protectRoot protects the top of a project, a submodule or an rw tree.
func (b *builder) protectRoot(dir string) error {
	if dir == "" || !b.writable(dir) || !b.probe.lstat(dir).isDir() || !b.firstVisit(dir) {
		return nil
	}
	if b.repositories++; b.repositories > maxRepositories {
		return fmt.Errorf("%q has more than %d repositories, submodules and worktrees, which is the most that opty can protect; choose a smaller project with --project", b.Project, maxRepositories)
	}
	b.protectSettings(dir)
	return b.protectWorkTree(dir)
}

func (b *builder) firstVisit(key string) bool {
	first := !b.visited[key]
	b.visited[key] = true
	return first
}

func (b *builder) protectSettings(dir string) {
	if !b.firstVisit("settings " + dir) {
		return
	}
	for _, entry := range protectedPaths {
		b.freeze(dir+"/"+entry.path, entry.reader+" runs what it names")
	}
	for _, entry := range watchedPaths {
		b.watch(dir+"/"+entry.path, b.probe.follow(dir+"/"+entry.path), entry.reader+" runs what it names")
	}
}

// freeze makes what path leads to read-only, and fixes the way there.
func (b *builder) freeze(path, reason string) {
	r := b.probe.follow(path)
	switch {
	case b.isUnprotected(path) || b.isUnprotected(r.real):
	case !r.node.exists():
		b.watch(path, r, reason)
	default:
		b.pinRoute(r)
		if b.writable(r.real) && r.real != b.Project && b.guard(sandbox.GuardFreeze, r.real) {
			b.note("protected", b.Display(r.real), reason)
			b.freezeLinks(r.real, 0)
		}
	}
}

// freezeLinks extends a directory's protection to what its symlinks lead to.
func (b *builder) freezeLinks(dir string, depth int) {
	if depth >= linkSearchDepth || b.isGitDir(dir) {
		return
	}
	for _, entry := range b.probe.list(dir) {
		if path := dir + "/" + entry.Name(); entry.Type() == fs.ModeSymlink {
			b.freeze(path, "the protected "+b.Display(path)+" links to it")
		} else if entry.IsDir() && entry.Name() != "node_modules" {
			b.freezeLinks(path, depth+1)
		}
	}
}
