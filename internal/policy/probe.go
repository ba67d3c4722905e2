package policy

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/sandbox"
)

const (
	// Two changes within one tick of the kernel's clock can share a time stamp,
	// and some file systems keep only whole or even seconds.
	clockTick  = 12 * time.Millisecond
	coarseTick = 2*time.Second + clockTick
)

// A node is what lstat says about a path. The zero node means that it is absent.
type node struct {
	id      sandbox.FileID
	mode    uint32
	uid     uint32
	changed int64 // ctime, in nanoseconds
}

func lstat(path string) node {
	n, _ := tryLstat(path)
	return n
}

func tryLstat(path string) (node, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return node{}, err
	}
	return node{sandbox.FileID{Device: stat.Dev, Inode: stat.Ino}, stat.Mode, stat.Uid, stat.Ctim.Nano()}, nil
}

func (n node) exists() bool { return n.mode != 0 }
func (n node) isDir() bool  { return n.mode&unix.S_IFMT == unix.S_IFDIR }
func (n node) isLink() bool { return n.mode&unix.S_IFMT == unix.S_IFLNK }
func (n node) isFile() bool { return n.mode&unix.S_IFMT == unix.S_IFREG }

func (n node) settled() bool { return Settled(n.changed) }

// Settled reports whether any further change must alter a file's ctime, given in nanoseconds.
func Settled(changed int64) bool {
	if changed%1e9 == 0 {
		return time.Since(time.Unix(0, changed)) > coarseTick
	}
	return time.Since(time.Unix(0, changed)) > clockTick
}

// FileTime returns a time that no later ctime is less than.
func FileTime() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now)
	return now.Nano()
}

// A probe is the only way that a policy looks at files. It remembers what it
// saw, so that holds can say cheaply whether the policy is still right.
type probe struct {
	seen map[string]node
	// contents are the paths whose content mattered, not only their identity.
	contents  map[string]bool
	unsettled bool
	// sealed are the directories that could not be looked into.
	sealed []string
	// cut are the files that were too large to be read whole.
	cut []string
	// absent groups missing names by directory: while that is unchanged, one
	// lstat covers them all.
	absent map[string]*absences

	// routes and globs only spare work. Globs may be nil.
	routes map[string]route
	globs  *globCache
	search search
}

// absences are the missing paths in one directory, and the table whose other names it lacks.
type absences struct {
	paths []string
	table settingsDir
	// dir is the directory when it last lacked them all, or nil if a change might not show.
	dir atomic.Pointer[node]
}

func newProbe() *probe {
	return &probe{seen: map[string]node{}, contents: map[string]bool{}, absent: map[string]*absences{}, routes: map[string]route{}}
}

func (p *probe) lstat(path string) node {
	if n, ok := p.seen[path]; ok {
		return n
	}
	dir := parentOf(path)
	var parent node
	if dir != path {
		if parent = p.lstat(dir); !parent.exists() {
			return node{}
		}
	}
	n, err := tryLstat(path)
	p.seen[path] = n
	if parent.isDir() && parent.mode&unix.S_IXUSR == 0 {
		err = fs.ErrPermission // root gets in, but not as it appears inside
	}
	p.noteSealed(dir, err)
	if !n.exists() {
		group := p.absencesIn(dir)
		group.paths = append(group.paths, path)
	}
	return n
}

func (p *probe) absencesIn(dir string) *absences {
	if p.absent[dir] == nil {
		p.absent[dir] = &absences{}
		if n := p.seen[dir]; n.isDir() && n.settled() {
			p.absent[dir].dir.Store(&n)
		}
	}
	return p.absent[dir]
}

// seek returns those of a table's names that a directory has, sorted.
func (p *probe) seek(dir string, table settingsDir) []string {
	if !p.lstat(dir).isDir() {
		return nil
	}
	group := p.absencesIn(dir)
	names := slices.DeleteFunc(namesIn(dir, table), func(name string) bool { return !p.lstat(dir + "/" + name).exists() })
	if group.table != nil { // through a symlink, one directory can be sought in for two tables
		table = maps.Clone(table)
		maps.Copy(table, group.table)
	}
	group.table = table
	slices.Sort(names)
	return names
}

// namesIn returns the names of a table that may be in dir. Listing a small directory is
// quicker than asking for each name.
func namesIn(dir string, table settingsDir) []string {
	const small = 512
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err == nil {
		defer file.Close()
		if names, _ := file.Readdirnames(small); len(names) < small && unix.Access(dir, unix.X_OK) == nil {
			return slices.DeleteFunc(names, func(name string) bool { return table[name] == nil })
		}
	}
	return slices.Collect(maps.Keys(table))
}

func (p *probe) dependOnContent(path string) node {
	n := p.lstat(path)
	if n.exists() {
		p.contents[path] = true
		p.unsettled = p.unsettled || !n.settled()
	}
	return n
}

func (p *probe) holds() bool {
	if p.unsettled {
		return false
	}
	for path, then := range p.seen {
		if !then.exists() {
			continue
		}
		now := lstat(path)
		if now.id != then.id || now.mode != then.mode || now.uid != then.uid || now.changed != then.changed && (p.contents[path] || now.isLink()) {
			return false
		}
		if group := p.absent[path]; group != nil && !p.stillLacks(path, now, group) {
			return false
		}
	}
	return true
}

func (p *probe) stillLacks(dir string, now node, group *absences) bool {
	if then := group.dir.Load(); then != nil && *then == now {
		return true
	}
	settled := now.settled()
	isNew := func(name string) bool { return !p.seen[dir+"/"+name].exists() && exists(dir+"/"+name) }
	if slices.ContainsFunc(group.paths, exists) || group.table != nil && slices.ContainsFunc(namesIn(dir, group.table), isNew) {
		return false
	}
	if settled && now.isDir() {
		group.dir.Store(new(now))
	}
	return true
}

func (p *probe) dependsOn(path string) bool {
	dir := parentOf(path)
	if _, seen := p.seen[path]; seen || p.contents[dir] {
		return true
	}
	return p.absent[dir] != nil && p.absent[dir].table[filepath.Base(path)] != nil
}

func exists(path string) bool { return lstat(path).exists() }

// list returns the entries of a directory, sorted; none if it is not one.
func (p *probe) list(dir string) []fs.DirEntry {
	if !p.dependOnContent(dir).isDir() {
		return nil
	}
	return p.peek(dir)
}

// peek lists a directory without depending on its content.
func (p *probe) peek(dir string) []fs.DirEntry {
	entries, err := os.ReadDir(dir)
	p.noteSealed(dir, err)
	return entries
}

func (p *probe) noteSealed(dir string, err error) {
	if errors.Is(err, fs.ErrPermission) && !slices.Contains(p.sealed, dir) {
		p.sealed = append(p.sealed, dir)
	}
}

func within(path, dir string) bool { return pathname.Within(path, dir) }

// parentOf is filepath.Dir for a clean, absolute path, without the cost of cleaning it again.
func parentOf(path string) string { return path[:max(strings.LastIndexByte(path, '/'), 1)] }
