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
)

// A Loader reads config files as git would for one repository.
type Loader struct {
	Home   string
	GitDir string // empty outside a repository
	// ReadFile must not block on a FIFO or read without bound: an include can name anything.
	ReadFile func(path string) ([]byte, error)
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
			w.file(path, nil, true)
		}
	}
	return w
}

// file follows the includes of path. Its entries count only if it is active.
func (w *walk) file(path string, parents []string, active bool) {
	if slices.Contains(parents, path) {
		return
	}
	data, err := w.ReadFile(path)
	if err != nil || !w.afford(len(data)) {
		return
	}
	entries, tooLarge := parse(data)
	w.Incomplete = w.Incomplete || tooLarge
	for _, e := range entries {
		if !w.afford(len(e.Key) + entryOverhead) {
			return
		}
		if active {
			w.Entries = append(w.Entries, e)
		}
		condition, isInclude := includeCondition(e.Key)
		if !isInclude || e.Value == "" {
			continue
		}
		if w.includes++; w.includes > maxIncludes || len(parents) == maxDepth {
			w.Incomplete = true
			continue
		}
		target, ok := w.resolve(e.Value, filepath.Dir(path))
		if !ok {
			continue
		}
		if !slices.Contains(w.Includes, target) {
			w.Includes = append(w.Includes, target)
		}
		w.file(target, append(parents, path), active && (e.Key == "include.path" || w.holds(condition, path)))
	}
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
