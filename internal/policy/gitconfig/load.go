package gitconfig

import (
	"os/user"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxDepth    = 10 // as in git
	maxIncludes = 1024
	maxLoaded   = 16 << 20
	// settingOverhead is about what an entry takes in a Config, besides its text.
	settingOverhead = 160
)

// A Loader reads config files as git would for one repository.
type Loader struct {
	Home   string
	GitDir string // empty outside a repository
	// ReadFile must not block on a FIFO or read without bound: an include can name anything.
	ReadFile func(path string) ([]byte, error)
	// WorkTree is empty in a bare repository.
	WorkTree string
	// Overrides are the environment's entries, which come after all files.
	Overrides []Entry
	// MayInclude, if set, says whether to read the file that a setting includes.
	MayInclude func(Setting) bool
}

// Load reads the files in order, with their includes. It skips those that it cannot read.
func (l Loader) Load(paths ...string) Config {
	first := l.walk(paths, nil)
	if !first.askedForURLs {
		return first.Config
	}
	// A hasconfig condition also sees the remotes that are defined after it.
	var urls []string
	for _, e := range first.Entries {
		if section, middle, name := splitKey(e.Key); section == "remote" && middle != "." && name == "url" {
			urls = append(urls, e.Value)
		}
	}
	return l.walk(paths, urls).Config
}

// A walk is one pass over the files.
type walk struct {
	Loader
	Config
	urls           []string
	askedForURLs   bool
	includes, size int
}

func (l Loader) walk(paths, urls []string) *walk {
	w := &walk{Loader: l, urls: urls}
	for _, path := range paths {
		if path, err := filepath.Abs(path); err == nil {
			w.file(Setting{File: path, Root: path, Active: true}, nil)
		}
	}
	w.entries(l.Overrides, Setting{Active: true}, nil)
	return w
}

// file reads from.File. The rest of from says how git got there.
func (w *walk) file(from Setting, parents []string) {
	if slices.Contains(parents, from.File) {
		return
	}
	data, err := w.ReadFile(from.File)
	if err != nil || !w.afford(len(data)) {
		return
	}
	entries, tooLarge := parse(data)
	w.Incomplete = w.Incomplete || tooLarge
	w.entries(entries, from, parents)
}

// entries records the entries of one source, and follows their includes.
func (w *walk) entries(entries []Entry, s Setting, parents []string) {
	for _, s.Entry = range entries {
		if !w.afford(len(s.Key) + settingOverhead) {
			return
		}
		if s.Active {
			w.Entries = append(w.Entries, s.Entry)
		}
		s.Include = w.target(s, len(parents))
		w.Settings = append(w.Settings, s)
		if s.Include != "" {
			w.include(s, parents)
		}
	}
}

// target returns the file that a setting includes, or "". Unlike other paths, git
// gives that of an include no ":(optional)" prefix.
func (w *walk) target(s Setting, depth int) string {
	if _, isInclude := includeCondition(s.Key); !isInclude || s.Value == "" {
		return ""
	}
	if w.includes++; w.includes > maxIncludes || depth == maxDepth {
		w.Incomplete = true
		return ""
	}
	if target, ok := w.resolve(s.Value, filepath.Dir(s.File)); ok && filepath.IsAbs(target) {
		return target
	}
	return ""
}

func (w *walk) include(s Setting, parents []string) {
	if !slices.Contains(w.Includes, s.Include) {
		w.Includes = append(w.Includes, s.Include)
	}
	if w.MayInclude != nil && !w.MayInclude(s) {
		return
	}
	inner := Setting{File: s.Include, Root: s.Root, Conditions: s.Conditions, Active: s.Active}
	if s.Key != "include.path" {
		condition, _ := includeCondition(s.Key)
		condition = w.anchor(condition, s.File)
		inner.Conditions = append(slices.Clip(s.Conditions), condition)
		inner.Active = s.Active && w.holds(condition)
	}
	w.file(inner, append(parents, s.File))
}

func (w *walk) afford(size int) bool {
	w.size += size
	w.Incomplete = w.Incomplete || w.size > maxLoaded
	return w.size <= maxLoaded
}

func includeCondition(key string) (condition string, isInclude bool) {
	section, middle, name := splitKey(key)
	if section == "includeif" && name == "path" && middle != "." {
		return middle[1 : len(middle)-1], true
	}
	return "", key == "include.path"
}

// OptionalPrefix marks a path that counts as unset if it does not exist.
const OptionalPrefix = ":(optional)"

// Path returns the absolute path that a value names for a git that runs in dir.
// It returns "" for an empty value, and for a path in git's own installation.
func (l Loader) Path(value, dir string) string {
	value = strings.TrimPrefix(value, OptionalPrefix)
	path, ok := l.expand(value)
	switch {
	case !ok || value == "" || strings.HasPrefix(value, "%(prefix)/"):
		return ""
	case filepath.IsAbs(path):
		return path
	}
	return dir + "/" + path
}

// resolve returns the file that an include in dir names.
func (l Loader) resolve(path, dir string) (string, bool) {
	path, ok := l.expand(path)
	if !filepath.IsAbs(path) {
		path = dir + "/" + path
	}
	// Cleaning alone would be wrong where ".." follows a symlink.
	if i := strings.LastIndex(path, "/../"); i >= 0 {
		path = physical(path[:i+3]) + path[i+3:]
	}
	return filepath.Clean(path), ok
}

// expand replaces a leading ~ or ~name.
func (l Loader) expand(path string) (string, bool) {
	if !strings.HasPrefix(path, "~") {
		return path, true
	}
	name, _, _ := strings.Cut(path[1:], "/")
	home := l.Home
	if name != "" {
		account, err := user.Lookup(name)
		if err != nil {
			return "", false
		}
		home = account.HomeDir
	}
	return strings.TrimSuffix(home, "/") + path[1+len(name):], home != ""
}

func physical(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
