package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/sandbox"
)

// gitFileKeys name a file that git reads. Each has the word that such a file is customarily named after.
var gitFileKeys = map[string]string{
	"core.excludesfile": "ignore", "core.attributesfile": "attributes", "commit.template": "message", "mailmap.file": "mailmap",
	"diff.orderfile": "order", "format.signaturefile": "signature", "blame.ignorerevsfile": "-blame-ignore",
	"fsck.skiplist": "skiplist", "fetch.fsck.skiplist": "skiplist",
}

// maxGitFiles bounds the files that are shown, or warned of, for git's settings.
const maxGitFiles = 64

// shareGitFiles puts a copy of git's default files, and of each that a setting names, where git will look for it.
func (b *builder) shareGitFiles(v gitView) {
	for _, name := range []string{"ignore", "attributes"} {
		b.putInHome(".config/git/"+name, b.readUserFile(b.gitConfigDir()+"/"+name))
	}
	budget := maxGitFiles
	for _, s := range v.Settings {
		path := s.Include
		if _, namesFile := gitFileKeys[s.Key]; namesFile {
			path = b.gitPath(s.Value, b.Project)
		}
		if path == "" || budget == 0 || !b.probe.follow(path).node.isFile() || b.visibleInside(path) {
			continue
		}
		switch {
		case s.Include != "" && v.isCopied(s) && b.mayInclude(v, s):
			continue
		case s.Include == "" && b.mayCopy(v, s, path):
			b.mounts = append(b.mounts, sandbox.Mount{Kind: sandbox.MountFile, Path: b.placeFor(path), Source: string(b.readUserFile(path))})
			b.note("git", b.Display(b.inRealHome(path)), "copied, as "+s.Key+" names it")
		case s.Active:
			b.warnUnseen(s, path, "git inside goes without it")
		}
		budget--
	}
}

// findGitIgnore says where git inside reads the user's ignore patterns, and what it finds there.
func (b *builder) findGitIgnore(v gitView) {
	path := b.host.Home + "/.config/git/ignore"
	if s, isSet := v.inForce("core.excludesfile"); isSet {
		path = b.fixedGitPath(s.Value)
	}
	if path == "" {
		return
	}
	path = b.placeFor(path)
	if i := slices.IndexFunc(b.mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.MountFile && m.Path == path }); i >= 0 {
		b.Ignore.Path, b.Ignore.Content = path, b.mounts[i].Source
	} else if within(path, b.host.Home) && !b.showsAnyOf(path) && !b.probe.follow(path).node.isDir() {
		b.Ignore.Path = path
	}
}

// fixedGitPath returns the path that a value names if that is the same for every repository, or "".
func (b *builder) fixedGitPath(value string) string {
	if path := b.gitPath(value, "."); filepath.IsAbs(path) {
		return path
	}
	return ""
}

// mayCopy lets a setting that sessions could have written name only the customary files.
func (b *builder) mayCopy(v gitView, s gitconfig.Setting, path string) bool {
	return !v.isLocal(s) && b.mayFollow(path) && !b.system.hidden(b.probe.follow(path).real) &&
		(b.userWrote(v, s) || path == filepath.Clean(path) && b.isCustomary(s, path, gitFileKeys[s.Key]))
}

func (b *builder) readUserFile(path string) []byte {
	if !b.probe.follow(path).node.exists() {
		return nil
	}
	if !b.mayFollow(path) {
		b.warn("git inside goes without %q, which is hidden, or reached through a symlink that sessions can change", path)
		return nil
	}
	content, _ := b.probe.read(path)
	return content
}

// placeFor returns where to mount something so that sessions find it at path. If they
// see the host's symlink there, that is the link's target.
func (b *builder) placeFor(path string) string {
	if at := b.inRealHome(path); !b.showsAt(at) {
		return at
	}
	return b.probe.follow(path).real
}

func (b *builder) warnUnseen(s gitconfig.Setting, path, consequence string) {
	source, key := "the environment", s.Key
	if s.File != "" {
		source = b.Display(s.File)
	}
	if strings.HasPrefix(key, "includeif.") {
		key = "includeIf" // the condition may hold a URL with credentials
	}
	if path = filepath.Clean(path); b.firstVisit("unseen " + path) {
		b.warn("%s in %s names %q, which sessions cannot see, so %s. If you set that, and it holds no secret, add --ro %[3]q", key, source, path, consequence)
	}
}
