package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

const systemGitConfig = "/etc/gitconfig"

// gitConfigVariables tell the caller's git where its config is.
var gitConfigVariables = []string{"GIT_CONFIG_*", "XDG_CONFIG_HOME"}

// A gitView is the config that the caller's git has in the project.
type gitView struct {
	gitconfig.Config
	// copied are the files that git inside does not read, whose settings it gets as a copy.
	copied []string
	// local are the repository's own files.
	local []string
}

func (b *builder) readGitView() gitView {
	v := gitView{copied: b.globalGitConfigs()}
	files := slices.Clone(v.copied)
	if system := b.systemGitConfigs(); slices.Contains(system, systemGitConfig) && !b.system.hidden(systemGitConfig) {
		files = append(system, files...)
	} else {
		b.setenv("GIT_CONFIG_NOSYSTEM", "1")
		files = append(system, files...)
		v.copied = slices.Clone(files)
	}
	files = slices.DeleteFunc(files, func(file string) bool {
		withheld := b.probe.follow(file).node.isFile() && !b.visibleInside(file) && !b.mayFollow(file)
		if withheld {
			b.warn("git inside lacks the settings in %q, which is hidden, or reached through a symlink that sessions can change", file)
		}
		return withheld || b.hidesAnyOf(b.probe.follow(file).real)
	})
	gitDir := b.gitDirOf(b.Project)
	if gitDir != "" {
		v.local = localGitConfigs(gitDir)
	}
	loader := b.gitLoader(b.Project, gitDir)
	loader.MayInclude = func(s gitconfig.Setting) bool { return b.mayInclude(v, s) }
	v.Config = loader.Load(append(files, v.local...)...)
	return v
}

// isCopied reports whether git inside learns of a setting only through opty.
func (v gitView) isCopied(s gitconfig.Setting) bool {
	return s.Root == "" || slices.Contains(v.copied, s.Root)
}

func (v gitView) isLocal(s gitconfig.Setting) bool { return slices.Contains(v.local, s.Root) }

// inForce returns the last active setting of a key, whose section and name are in lower case.
func (v gitView) inForce(key string) (gitconfig.Setting, bool) {
	for _, s := range slices.Backward(v.Settings) {
		if s.Active && s.Key == key {
			return s, true
		}
	}
	return gitconfig.Setting{}, false
}

// mayBeTrue reports whether a key is switched on anywhere, under whatever condition.
func (v gitView) mayBeTrue(key string) bool {
	return slices.ContainsFunc(v.Settings, func(s gitconfig.Setting) bool { return s.Key == key && gitconfig.IsTrue(s.Value) })
}

func (b *builder) gitLoader(tree, gitDir string) gitconfig.Loader {
	return gitconfig.Loader{
		Home: b.host.Home, GitDir: gitDir, WorkTree: tree, ReadFile: b.probe.read,
		Overrides: gitconfig.FromEnviron(b.request.Environ),
	}
}

// gitPath returns the path that a setting's value names for git in a work tree, or "".
func (b *builder) gitPath(value, tree string) string {
	return gitconfig.Loader{Home: b.host.Home}.Path(value, tree)
}

// userGitConfigs are all the files that the user's git may read besides a repository's.
// The defaults are always among them, since another shell may lack the caller's variables.
func (b *builder) userGitConfigs() []string {
	files := []string{systemGitConfig, b.configHome() + "/git/config", b.host.Home + "/.gitconfig"}
	for _, file := range slices.Concat(b.systemGitConfigs(), b.globalGitConfigs()) {
		if !slices.Contains(files, file) {
			files = append(files, file)
		}
	}
	return files
}

func (b *builder) systemGitConfigs() []string {
	if gitconfig.IsTrue(b.getenv("GIT_CONFIG_NOSYSTEM")) {
		return nil
	}
	return b.gitConfigsFrom("GIT_CONFIG_SYSTEM", systemGitConfig)
}

// localGitConfigs are a repository's own.
func localGitConfigs(gitDir string) []string {
	return []string{commonDir(gitDir) + "/config", gitDir + "/config.worktree"}
}

// globalGitConfigs has the weaker file first.
func (b *builder) globalGitConfigs() []string {
	return b.gitConfigsFrom("GIT_CONFIG_GLOBAL", b.gitConfigDir()+"/config", b.host.Home+"/.gitconfig")
}

func (b *builder) gitConfigsFrom(variable string, defaults ...string) []string {
	switch file, set := gitconfig.Lookup(b.request.Environ, variable); {
	case !set:
		return defaults
	case file == "":
		return nil
	case filepath.IsAbs(file):
		return []string{filepath.Clean(file)}
	default:
		return []string{filepath.Join(b.Project, file)}
	}
}

// gitConfigDir goes by the caller's environment, or by the supervisor's if none was sent.
func (b *builder) gitConfigDir() string {
	if dir := b.getenv("XDG_CONFIG_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "git")
	}
	if len(b.request.Environ) > 0 {
		return b.host.Home + "/.config/git"
	}
	return b.configHome() + "/git"
}

// userWrote reports whether no session, of any project, could have written a setting.
func (b *builder) userWrote(v gitView, s gitconfig.Setting) bool {
	if s.File == "" {
		return true
	}
	r := b.probe.follow(s.File)
	return !v.isLocal(s) && b.usersOwn(r) && !b.wasExposed(r.real)
}

// mayFollow reports whether sessions may learn what is at a path that the user named.
func (b *builder) mayFollow(path string) bool {
	r := b.probe.follow(path)
	return b.plantedLink(r) == "" && !within(r.real, b.host.StateDir) && !isKernelDir(r.real) && !b.hidesAnyOf(r.real)
}

// mayInclude lets a file that sessions could have written, as in a repository of dotfiles,
// include only what they see anyway and the files where git's config customarily is.
func (b *builder) mayInclude(v gitView, s gitconfig.Setting) bool {
	r := b.probe.follow(s.Include)
	switch {
	case b.visibleInside(s.Include):
		return !b.hidesAnyOf(r.real)
	case v.isLocal(s) || !b.mayFollow(s.Include):
		return false
	}
	dir := parentOf(s.Include)
	return b.userWrote(v, s) || b.isCustomary(s, s.Include, "config") || dir == b.gitConfigDir() || dir == parentOf(b.probe.follow(s.File).real)
}

// isCustomary reports whether path has a name like .gitWORD or WORD, and lies in the home,
// in git's own directory, or beside the file with the setting.
func (b *builder) isCustomary(s gitconfig.Setting, path, word string) bool {
	dir, name := filepath.Dir(path), filepath.Base(path)
	if dir == b.gitConfigDir() {
		return strings.HasPrefix(name, word)
	}
	return strings.HasPrefix(strings.TrimPrefix(name, "."), "git"+word) && (dir == b.host.Home || dir == parentOf(b.probe.follow(s.File).real))
}

// visibleInside reports whether path leads to the same thing in a session as on the host.
func (b *builder) visibleInside(path string) bool {
	r := b.probe.follow(path)
	if !b.showsAt(b.inRealHome(path)) || b.system.hidden(r.real) || within(r.real, b.host.StateDir) {
		return false
	}
	return b.showsAt(r.real) || !slices.ContainsFunc(r.links, func(link string) bool { return b.showsAt(parentOf(link)) })
}
