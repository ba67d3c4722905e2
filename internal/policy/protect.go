package policy

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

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
	repoSearchDirs  = 512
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
				if !entry.IsDir() || entry.Name() == "node_modules" || budget == 0 {
					continue
				}
				budget--
				if sub := parent + "/" + entry.Name(); b.probe.lstat(sub + "/.git").exists() {
					err = cmp.Or(err, b.protectRoot(sub))
				} else {
					next = append(next, sub)
				}
			}
		}
		level = next
	}
	if budget == 0 {
		b.note("protected", b.Display(dir), fmt.Sprintf("only its first %d directories were searched for repositories", repoSearchDirs))
	}
	return err
}

// protectRoot protects the top of a project, a submodule or an rw tree.
func (b *builder) protectRoot(dir string) error {
	if dir == "" || !b.writable(dir) || !b.probe.lstat(dir).isDir() || !b.firstVisit(dir) {
		return nil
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
		b.watch(dir+"/"+entry.path, entry.reader+" runs what it names")
	}
}

// freeze makes what path leads to read-only, and fixes the way there.
func (b *builder) freeze(path, reason string) {
	r := b.probe.follow(path)
	switch {
	case b.isUnprotected(filepath.Clean(path)) || b.isUnprotected(r.real):
	case !r.node.exists():
		b.watch(path, reason)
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

// pinRoute keeps each step from being renamed or replaced, which would make the
// path lead elsewhere.
func (b *builder) pinRoute(r route) {
	for _, step := range r.steps {
		if m, _ := b.hostMountAt(step); m.Path != step && b.writable(step) {
			b.guard(sandbox.GuardPin, step)
		}
	}
}

// strength orders the guards: each does all that a weaker one does.
var strength = map[sandbox.GuardKind]int{sandbox.GuardPin: 1, sandbox.GuardFreeze: 2, sandbox.GuardHide: 3, sandbox.GuardReplace: 4}

// guard reports whether it added something new.
func (b *builder) guard(kind sandbox.GuardKind, path string) bool {
	for dir := path; dir != "/"; dir = filepath.Dir(dir) {
		was, ok := b.guarded[dir]
		if ok && strength[was] >= strength[kind] && (was != sandbox.GuardPin || dir == path) {
			return false
		}
	}
	b.guarded[path] = kind
	b.guards = append(b.guards, sandbox.Guard{Kind: kind, Path: path, ID: b.probe.lstat(path).id})
	return true
}

// Protectable reports whether sessions could create path, and should not.
func (p *Policy) Protectable(path string) bool { return p.writable(path) && !p.isUnprotected(path) }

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

func (p *Policy) isUnprotected(path string) bool {
	return slices.ContainsFunc(p.unprotected, func(pattern string) bool {
		for dir := path; dir != "/"; dir = filepath.Dir(dir) {
			if ok, _ := filepath.Match(p.inProject(pattern), dir); ok {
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

// Obstacles names the protected paths that a command's error messages mention,
// each with the setting that lifts it.
func (p *Policy) Obstacles(lines []string) []string {
	text := strings.Join(lines, "\n")
	var notices []string
	for _, g := range slices.Backward(p.guards) { // the inner paths first
		name := p.Display(g.Path)
		mention := name
		if strings.Contains(text, g.Path) {
			mention = g.Path
		}
		if !strings.Contains(text, mention) || len(notices) == 3 {
			continue
		}
		text = strings.ReplaceAll(text, mention, "")
		notices = append(notices, name+p.liftedBy(g))
	}
	return notices
}

func (p *Policy) liftedBy(g sandbox.Guard) string {
	where := fmt.Sprintf("under [project.%q] in %s", p.Project, p.host.ConfigFile)
	switch {
	case g.Kind == sandbox.GuardHide:
		return " is hidden; `opty policy` says why"
	case g.Kind == sandbox.GuardPin:
		return " leads to a protected path, so it can be moved or removed only outside"
	case p.gitReadOnly && within(p.GitDir, g.Path):
		return ` is read-only. Make this change outside, or set git = "commit" ` + where
	}
	return fmt.Sprintf(" is protected, since the host runs what it holds. Make this change outside, or add unprotect = [%q] %s", p.Display(g.Path), where)
}
