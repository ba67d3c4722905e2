package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/bmatcuk/doublestar/v4"

	"opencode-pty-supervisor/internal/policy/config"
)

const (
	// maxSearchedDirs and maxSearchedNames bound what ** covers in one policy. Each launch
	// pays an lstat for each of those directories.
	maxSearchedDirs  = 50_000
	maxSearchedNames = 1_000_000
	// maxCachedNames bounds a globCache, at about 100 MB.
	maxCachedNames = 2 * maxSearchedNames
)

var (
	escapeGlob = config.EscapePattern
	noWildcard = regexp.MustCompile(`(?s)^(\\.|[^\\*?\[])*$`)
	escaped    = regexp.MustCompile(`(?s)\\(.)`)
)

// A search is what ** has covered so far.
type search struct {
	// beneath has the directories that were found from each starting point.
	beneath map[string][]string
	counted map[string]bool
	names   int
	// exceeded says that a limit was reached, so that results are incomplete.
	exceeded bool
}

// glob expands an absolute pattern whose braces the config has expanded already.
func (p *probe) glob(pattern string) []string {
	if filepath.Base(pattern) == "**" {
		// What lies deeper is within these. The entries matter where the directory
		// itself cannot be hidden, because it holds the project.
		dir := filepath.Dir(pattern)
		return append(p.expand(dir, true), p.expand(filepath.Join(dir, "*"), false)...)
	}
	return p.expand(pattern, false)
}

func (p *probe) expand(pattern string, onlyDirs bool) (paths []string) {
	if noWildcard.MatchString(pattern) {
		return []string{escaped.ReplaceAllString(pattern, "$1")}
	}
	part := filepath.Base(pattern)
	isPlain := !strings.ContainsAny(part, `*?[\`)
	seen := map[string]bool{} // or each further ** would multiply the paths
	for _, dir := range p.expand(filepath.Dir(pattern), true) {
		if part == "**" {
			if !seen[dir] {
				for _, path := range p.dirsBeneath(dir) {
					paths, seen[path] = append(paths, path), true
				}
			}
			continue
		}
		for _, entry := range p.entries(dir) {
			matches := entry.name == part && isPlain || !isPlain && doublestar.MatchUnvalidated(part, entry.name)
			if matches && (!onlyDirs || entry.kind&(fs.ModeDir|fs.ModeSymlink) != 0) {
				paths = append(paths, filepath.Join(dir, entry.name))
			}
		}
	}
	return paths
}

// dirsBeneath returns top and the directories in it at any depth. It follows no symlink,
// and stays out of .git, where a branch's name could match and every command makes changes.
func (p *probe) dirsBeneath(top string) []string {
	s := &p.search
	if dirs, known := s.beneath[top]; known {
		return dirs
	}
	if s.beneath == nil {
		s.beneath, s.counted = map[string][]string{}, map[string]bool{}
	}
	dirs := []string{top}
	for i := 0; i < len(dirs); i++ {
		entries := p.entries(dirs[i])
		if !s.counted[dirs[i]] {
			s.counted[dirs[i]], s.names = true, s.names+len(entries)
		}
		for _, entry := range entries {
			if entry.kind.IsDir() && entry.name != ".git" {
				dirs = append(dirs, strings.TrimSuffix(dirs[i], "/")+"/"+entry.name)
			}
		}
		if s.exceeded = s.exceeded || max(len(dirs), len(s.counted)) > maxSearchedDirs || s.names > maxSearchedNames; s.exceeded {
			return nil
		}
	}
	s.beneath[top] = dirs
	return dirs
}

type dirEntry struct {
	name string
	kind fs.FileMode
}

// entries lists a directory, and makes the policy depend on that list.
func (p *probe) entries(path string) []dirEntry {
	path = p.follow(path).real
	dir := p.dependOnContent(path)
	if entries, known := p.globs.get(path, dir); known || !dir.isDir() {
		return entries
	}
	settled := dir.settled()
	found, err := os.ReadDir(path)
	p.noteSealed(path, err)
	entries := make([]dirEntry, len(found))
	for i, entry := range found {
		entries[i] = dirEntry{entry.Name(), entry.Type()}
	}
	if err == nil && settled {
		p.globs.put(path, listing{dir, entries})
	}
	return entries
}

// A globCache outlasts policies. When one directory changes, the next policy reads only
// that one again, however many patterns lead to it.
type globCache struct {
	mu       sync.Mutex
	listings map[string]listing
	size     int
}

type listing struct {
	dir     node
	entries []dirEntry
}

// size counts the directory itself as a few names.
func (l listing) size() int { return len(l.entries) + 4 }

func (c *globCache) get(path string, dir node) (entries []dirEntry, known bool) {
	if c == nil {
		return nil, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if l, ok := c.listings[path]; ok && l.dir == dir {
		return l.entries, true
	}
	return nil, false
}

func (c *globCache) put(path string, l listing) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.listings == nil || c.size >= maxCachedNames {
		c.listings, c.size = map[string]listing{}, 0
	}
	if old, ok := c.listings[path]; ok {
		c.size -= old.size()
	}
	c.listings[path] = l
	c.size += l.size()
}
