package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const maxSymlinks = 40

// A route is where a path leads.
type route struct {
	// real has no symlink in it. It need not exist.
	real string
	node node
	// last is the last of the directories and symlinks that were passed on the way.
	last *step
	// links are the symlinks among those.
	links []string
	// broken says that the route ends at a symlink that cannot be followed.
	broken bool
}

// A step is one directory or symlink. Routes that begin alike share those steps, so the
// paths in a deep directory cost no more than those in a shallow one.
type step struct {
	path   string
	before *step
}

// follow resolves an absolute path as the kernel would.
func (p *probe) follow(path string) route {
	r, known := p.routes[path]
	if known {
		return r
	}
	if slash := strings.LastIndexByte(path, '/'); slash > 0 && len(path) < unix.PathMax {
		r = p.advance(p.follow(path[:slash]), path[slash+1:])
	} else {
		r = p.walk(route{real: "/", node: p.lstat("/")}, path)
	}
	if r.node.isDir() {
		p.routes[path] = r
	}
	return r
}

func (p *probe) walk(r route, path string) route {
	for name := range strings.SplitSeq(path, "/") {
		r = p.advance(r, name)
	}
	return r
}

func (p *probe) advance(r route, name string) route {
	next := strings.TrimSuffix(r.real, "/") + "/" + name
	if name == ".." {
		next = parentOf(r.real)
	}
	if r.broken || name == "" || name == "." || next == r.real {
		return r
	}
	if r.node.exists() {
		r.last = &step{r.real, r.last}
	}
	if n := p.lstat(next); !n.isLink() {
		r.real, r.node = next, n
		return r
	}
	r.last, r.links = &step{next, r.last}, append(slices.Clip(r.links), next)
	target, err := os.Readlink(next)
	if err != nil || len(r.links) > maxSymlinks {
		return route{real: next, last: r.last, links: r.links, broken: true}
	}
	if filepath.IsAbs(target) {
		r.real, r.node = "/", p.lstat("/")
	}
	return p.walk(r, target)
}

// passes reports whether the route goes through dir, or anything beneath it.
func (r route) passes(dir string) bool {
	for s := r.last; s != nil; s = s.before {
		if within(s.path, dir) {
			return true
		}
	}
	return false
}
