package policy

import (
	"fmt"
)

// A tripwire is a path that sessions can make or change, and that the user must
// hear about if they do.
type tripwire struct {
	path, reason string
	was          route
	// missingFrom is the innermost directory that exists, if the path does not
	// and no symlink leads there.
	missingFrom string
}

func (b *builder) watch(path string, r route, reason string) {
	t := tripwire{path: path, reason: reason, was: r}
	linked := b.plantedLink(t.was) != ""
	if !linked && !b.writable(t.was.real) || b.isUnprotected(path) || !b.firstVisit("watch "+path) {
		return
	}
	if b.probe.dependOnContent(t.was.real).exists() {
		b.note("watched", b.Display(path), reason)
	} else if !linked {
		for t.missingFrom = t.was.real; !b.probe.lstat(t.missingFrom).exists(); {
			t.missingFrom = parentOf(t.missingFrom)
		}
	}
	b.tripwires = append(b.tripwires, t)
}

// Tripped describes the watched paths that appeared or changed since the policy
// was resolved, apart from those to ignore.
func (p *Policy) Tripped(ignore func(path string) bool) []string {
	var notices []string
	unchanged := map[string]bool{"": false}
	for _, t := range p.tripwires {
		if _, known := unchanged[t.missingFrom]; !known {
			group := p.probe.absent[t.missingFrom]
			unchanged[t.missingFrom] = group != nil && group.dir.exists() && lstat(t.missingFrom) == group.dir
		}
		if unchanged[t.missingFrom] {
			continue
		}
		if verb := t.check(); verb != "" && !ignore(t.path) {
			notices = append(notices, fmt.Sprintf("WARNING: %s %s while the session ran, and %s. Check it before you use that outside the sandbox", p.Display(t.path), verb, t.reason))
		}
	}
	return notices
}

func (t tripwire) check() (verb string) {
	node, err := tryLstat(t.path)
	if isAbsence(err) || node.exists() && node == t.was.node {
		return ""
	}
	probe := newProbe()
	switch now := probe.follow(t.path); {
	case len(probe.sealed) > 0:
		return "may have been changed, as its directory was made unreadable,"
	case now.real == t.was.real && (now.node == t.was.node || !now.node.exists()):
		return ""
	case t.was.node.exists():
		return "was changed"
	}
	return "was created"
}
