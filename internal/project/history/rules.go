package history

import (
	"bytes"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/git-pkgs/gitignore"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/policy/gitindex"
)

// generatedDirs stand for the ignore rules where there is no repository, as does CACHEDIR.TAG.
var generatedDirs = strings.Fields(`
	node_modules bower_components .next .nuxt .svelte-kit .turbo .parcel-cache
	.venv venv __pycache__ .tox .nox .mypy_cache .pytest_cache .ruff_cache .pixi
	target build dist _build .build .gradle .stack-work dist-newstyle .zig-cache zig-out .dart_tool
	.terraform .direnv .cache`)

const (
	cacheTag       = "CACHEDIR.TAG"
	cacheSignature = "Signature: 8a477f597d28d172789f06886806bc55"
	maxRulesSize   = 1 << 20
	maxGitIndex    = 256 << 20
)

// ruleFiles are the base names whose change can bring what was ignored into the history.
var ruleFiles = []string{".gitignore", "exclude", "index", ".git", cacheTag}

// Git reads a pattern only up to a NUL, and one that ends in a lone backslash matches nothing.
// The matcher would take both bytes for part of a name.
var (
	fromNUL          = regexp.MustCompile(`\x00.*`)
	unfinishedEscape = regexp.MustCompile(`(?m)^([^\\\n]|\\.)*\\/?\r?$`)
)

// rules say what git would ignore, as far as one checkpoint needs to know.
type rules struct {
	home, project string
	global        []byte
	// scopes has those of the directories that were asked about. Nil is outside any repository.
	scopes map[string]*scope
}

// A scope is a file of patterns, and the scope of the files that it adds to.
type scope struct {
	outer    *scope
	repo     *repository
	dir      string
	patterns []byte
	matcher  *gitignore.Matcher
}

type repository struct {
	top, gitDir string
	// tracked is sorted, and nil until it is needed.
	tracked []string
}

// ignores is about a path whose directory is not ignored.
func (r *rules) ignores(path string, isDir bool) bool {
	dir, base := split(path)
	if s := r.scopeOf(dir); s != nil {
		return s.ignores(path, isDir)
	}
	// A bare repository may have a branch build/x.
	return isDir && (slices.Contains(generatedDirs, base) && !strings.Contains(path[len(r.project):], "/refs/") ||
		bytes.HasPrefix(readSmall(path+"/"+cacheTag, len(cacheSignature)), []byte(cacheSignature)))
}

func (s *scope) ignores(path string, isDir bool) bool {
	if s.matcher == nil {
		s.matcher = gitignore.New("")
		s.addTo(s.matcher)
	}
	return s.matcher.MatchPath(path[len(s.repo.top)+1:], isDir)
}

func (s *scope) addTo(matcher *gitignore.Matcher) {
	if s.outer != nil {
		s.outer.addTo(matcher)
	}
	patterns := unfinishedEscape.ReplaceAll(fromNUL.ReplaceAll(s.patterns, nil), nil)
	matcher.AddPatterns(patterns, strings.TrimPrefix(s.dir[len(s.repo.top):], "/"))
}

func (r *rules) scopeOf(dir string) *scope {
	s, known := r.scopes[dir]
	if known || dir == "" || dir == r.home {
		return s
	}
	if gitDir := gitDirOf(dir); gitDir != "" {
		s = &scope{repo: &repository{top: dir, gitDir: gitDir}, dir: dir, patterns: r.global}
		s = &scope{outer: s, repo: s.repo, dir: dir, patterns: readSmall(commonDirOf(gitDir)+"/info/exclude", maxRulesSize)}
	} else if s = r.scopeOf(parentOf(dir)); s != nil && pathname.Within(r.project, dir) && s.ignores(dir, true) {
		s = nil // a repository that ignores the whole project has no say in it
	}
	if s != nil {
		if patterns := readSmall(dir+"/.gitignore", maxRulesSize); len(patterns) > 0 {
			s = &scope{outer: s, repo: s.repo, dir: dir, patterns: patterns}
		}
	}
	r.scopes[dir] = s
	return s
}

// tracks reports whether git tracks a path, or anything beneath it.
func (r *rules) tracks(path string) bool {
	s := r.scopeOf(parentOf(path))
	if s == nil {
		return false
	}
	repo := s.repo
	if repo.tracked == nil {
		repo.tracked = slices.AppendSeq([]string{}, gitindex.Names(readSmall(repo.gitDir+"/index", maxGitIndex)))
	}
	name := path[len(repo.top)+1:]
	_, isFile := slices.BinarySearch(repo.tracked, name)
	i, _ := slices.BinarySearch(repo.tracked, name+"/")
	return isFile || i < len(repo.tracked) && strings.HasPrefix(repo.tracked[i], name+"/")
}

// gitDirOf returns "" unless dir is the top of a work tree.
func gitDirOf(dir string) string {
	var stat unix.Stat_t
	if unix.Lstat(dir+"/.git", &stat) != nil {
		return ""
	}
	if target, isLink := strings.CutPrefix(string(readSmall(dir+"/.git", unix.PathMax)), "gitdir: "); isLink {
		return fromDir(dir, target)
	}
	return dir + "/.git"
}

func commonDirOf(gitDir string) string {
	return fromDir(gitDir, string(readSmall(gitDir+"/commondir", unix.PathMax)))
}

func fromDir(dir, line string) string {
	if line = strings.TrimRight(line, "\r\n"); filepath.IsAbs(line) {
		return filepath.Clean(line)
	}
	return filepath.Join(dir, line)
}

// readSmall returns the start of a regular file, or nil.
func readSmall(path string, limit int) []byte {
	file, err := nofollow.Open(path, unix.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	data := make([]byte, min(info.Size(), int64(limit)))
	n, _ := io.ReadFull(file, data)
	return data[:n]
}

// inGit splits a name that is in a git directory into that and the rest, such as "/HEAD".
func (x *index) inGit(name string) (gitDir, rest string) {
	if name[0] == '/' {
		end := min(len(x.GitDir), len(name))
		return name[:end], name[end:]
	}
	if i := strings.Index(name+"/", "/.git/"); i >= 0 {
		return name[:i+len("/.git")], name[i+len("/.git"):]
	}
	return "", ""
}

func (x *index) isInGit(name string) bool {
	_, rest := x.inGit(name)
	return rest != ""
}

// isGitObject is about the files that git names after their content, and never changes.
func (x *index) isGitObject(name string) bool {
	_, rest := x.inGit(name)
	dir := parentOf(rest)
	return strings.HasSuffix(dir, "/objects/pack") || strings.HasSuffix(parentOf(dir), "/objects") && len(filepath.Base(dir)) == 2 ||
		strings.Contains(dir, "/lfs/objects/")
}

// hasOthersWork reports whether git has been at work in a worktree outside the project, whose refs and objects are the project's too.
func (x *index) hasOthersWork(changes []*change) bool {
	return slices.ContainsFunc(changes, func(c *change) bool {
		path := x.pathOf(c.name)
		gitDir := strings.TrimSuffix(strings.TrimSuffix(path, "/index"), "/logs/HEAD")
		if gitDir == path || !x.isInGit(c.name) || !c.before.exists() || !c.after.exists() || c.after.same(c.before) {
			return false
		}
		if filepath.Base(parentOf(gitDir)) == "worktrees" {
			return !pathname.Within(fromDir(gitDir, string(readSmall(gitDir+"/gitdir", unix.PathMax))), x.project)
		}
		return gitDir == string(x.GitDir) && gitDir != gitDirOf(x.project)
	})
}

// temporaryName is that of a file which undo is writing.
const temporaryName = ".opty-undo"

// IsTransient reports whether a path is never part of a checkpoint. One of git's locks that
// came back would stop git. GitDir is the project's, or "".
func IsTransient(path, project, gitDir string) bool {
	dir, base := split(path)
	isGits := strings.HasSuffix(base, ".lock") || strings.HasPrefix(base, "tmp_") && strings.Contains(dir+"/", "/objects/") || base == "gc.pid"
	return base == temporaryName || isGits && (strings.Contains(dir+"/", "/.git/") || gitDir != "" && pathname.Within(dir, gitDir) && (!pathname.Within(dir, project) || pathname.Within(gitDir, project)))
}
