package policy

import (
	"fmt"
	"path/filepath"
)

// A tripwire is a path that sessions can make or change, and that the user must
// hear about if they do.
type tripwire struct {
	path, reason string
	// at is the path itself if that exists, or else its first missing part.
	at   string
	node node
}

func (b *builder) watch(path, reason string) {
	r := b.probe.follow(path)
	if !b.writable(r.real) || b.isUnprotected(filepath.Clean(path)) || !b.firstVisit("watch "+path) {
		return
	}
	at := r.real
	for !b.probe.lstat(filepath.Dir(at)).exists() {
		at = filepath.Dir(at)
	}
	b.tripwires = append(b.tripwires, tripwire{path, reason, at, b.probe.dependOnContent(r.real)})
	if r.node.exists() {
		b.note("watched", b.Display(path), reason)
	}
}

// Tripped describes the watched paths that appeared or changed since the policy
// was resolved, apart from those to ignore.
func (p *Policy) Tripped(ignore func(path string) bool) []string {
	var notices []string
	unchanged := map[string]bool{}
	for _, t := range p.tripwires {
		if dir := filepath.Dir(t.at); !t.node.exists() {
			if _, known := unchanged[dir]; !known {
				group := p.probe.absent[dir]
				unchanged[dir] = group != nil && group.dir.exists() && lstat(dir) == group.dir
			}
			if unchanged[dir] {
				continue
			}
		}
		now := lstat(t.path)
		if now.isLink() && t.node.exists() {
			now = newProbe().follow(t.path).node
		}
		if !now.exists() || now == t.node || ignore(t.path) {
			continue
		}
		verb := "changed"
		if !t.node.exists() {
			verb = "created"
		}
		notices = append(notices, fmt.Sprintf("WARNING: %s was %s while the session ran, and %s. Check it before you use that outside the sandbox", p.Display(t.path), verb, t.reason))
	}
	return notices
}
