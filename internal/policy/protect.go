package policy

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"

	"opencode-pty-supervisor/sandbox"
)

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
	for _, dir := range b.pluginHomes() {
		b.freeze(dir, "it is an agent's own config, with opty's plugin")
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
	defer b.enter(dir)()
	b.protectSettings(dir)
	return b.protectWorkTree(dir)
}

func (b *builder) enter(root string) (leave func()) {
	outer := b.root
	b.root = root
	return func() { b.root = outer }
}

func (b *builder) firstVisit(key string) bool {
	first := !b.visited[key]
	b.visited[key] = true
	return first
}

func (b *builder) protectSettings(dir string) {
	if !b.onlyGit && !b.settingsDirs[dir] {
		b.settingsDirs[dir] = true
		b.protectListed(dir, knownSettings)
	}
}

func (b *builder) protectListed(dir string, table settingsDir) {
	for _, name := range b.probe.seek(b.probe.follow(dir).real, table) {
		path, entry := dir+"/"+name, table[name]
		switch reason := entry.reader + " runs what it names"; {
		case entry.inner != nil:
			b.protectListed(path, entry.inner)
		case entry.held:
			b.hold(path, Settings, reason)
		default:
			b.watch(path, Settings, reason)
		}
	}
}
