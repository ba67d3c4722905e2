package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
)

// maxCachedGlobs bounds a globCache, at some tens of megabytes.
const maxCachedGlobs = 200_000

var escapeGlob = strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace

// glob expands a filepath.Match pattern that is an absolute path.
func (p *probe) glob(pattern string) []string { return p.expand(pattern, false) }

func (p *probe) expand(pattern string, onlyDirs bool) (paths []string) {
	if !strings.ContainsAny(pattern, `*?[\`) {
		return []string{pattern}
	}
	for _, dir := range p.expand(filepath.Dir(pattern), true) {
		for _, name := range p.match(globKey{p.follow(dir).real, filepath.Base(pattern), onlyDirs}) {
			paths = append(paths, filepath.Join(dir, name))
		}
	}
	return paths
}

// match returns the names in one directory that match one part of a pattern.
func (p *probe) match(key globKey) (names []string) {
	dir := p.dependOnContent(key.dir)
	if names, known := p.globs.get(key, dir); known || !dir.isDir() {
		return names
	}
	settled := dir.settled()
	entries, err := os.ReadDir(key.dir)
	p.noteSealed(key.dir, err)
	for _, entry := range entries {
		if ok, _ := filepath.Match(key.pattern, entry.Name()); ok && (!key.onlyDirs || entry.Type()&(fs.ModeDir|fs.ModeSymlink) != 0) {
			names = append(names, entry.Name())
		}
	}
	if err == nil && settled {
		p.globs.put(key, globResult{dir, names})
	}
	return names
}

// A globCache outlasts policies. When one directory changes, the next policy reads only
// that one again.
type globCache struct {
	mu      sync.Mutex
	results map[globKey]globResult
}

type globKey struct {
	dir, pattern string
	onlyDirs     bool
}

type globResult struct {
	dir   node
	names []string
}

func (c *globCache) get(key globKey, dir node) (names []string, known bool) {
	if c == nil {
		return nil, false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if result, ok := c.results[key]; ok && result.dir == dir {
		return result.names, true
	}
	return nil, false
}

func (c *globCache) put(key globKey, result globResult) {
	if c == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.results == nil || len(c.results) >= maxCachedGlobs {
		c.results = map[globKey]globResult{}
	}
	c.results[key] = result
}
