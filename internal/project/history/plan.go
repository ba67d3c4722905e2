package history

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/nofollow"
)

// A plan is all that an undo will do. Making it changes nothing.
type plan struct {
	*index
	target entry
	// steps go from what a name is now to what it will be.
	steps map[string]*change
	// later has the names that newer entries have changed.
	later map[string]laterChange

	// conflicts have changed since the entry. Their steps are taken only by force.
	conflicts []string
	// lost cannot be brought back, by reason. Kept were made by the entry, and stay since they are not saved.
	lost map[reason][]string
	kept []string
	// moves has what the entry moved out of a place that is not covered, with that place if it is
	// known. Strays are the others.
	moves  map[string]string
	strays []string
	// packed are refs that the entry made, and that git has packed since.
	packed     []string
	packedRefs map[string][]byte
	// partial says that a change which is not selected stays.
	partial bool
}

type laterChange struct {
	// was is the node just after the target.
	was node
	// by is the newest entry that has changed it.
	by *entry
}

func (x *index) plan(target entry, sel selection) *plan {
	p := &plan{index: x, target: target, steps: map[string]*change{}, later: map[string]laterChange{}, lost: map[reason][]string{}, moves: map[string]string{}, packedRefs: map[string][]byte{}}
	for e := range x.entriesFrom(target.ID + 1) {
		for _, c := range x.changesOf(e) {
			l, known := p.later[c.name]
			if l.by = &e; !known {
				l.was = c.before
			}
			p.later[c.name] = l
		}
	}
	changes := x.changesOf(target)
	for _, c := range changes {
		switch {
		case !sel.has(c.name):
			p.partial = p.partial || !x.node(c.name).same(c.before)
		case !x.covers(hostName(c.name)): // the project has another git directory now
			p.lost[ignored] = append(p.lost[ignored], c.name)
		case isHeld(c.name):
			p.considerHeld(c)
		default:
			p.consider(c)
		}
	}
	p.findMoves(changes, sel)
	p.keepGitWhole()
	p.closeWhatWasOpened()
	for _, name := range slices.Sorted(maps.Keys(p.steps)) {
		if step := p.steps[name]; step.after.exists() && !isHeld(name) {
			p.makeWay(step)
		}
	}
	return p
}

// current returns what is at a name. The index does not know all that is in an ignored directory.
func (p *plan) current(name string) node {
	var stat unix.Stat_t
	err := nofollow.At(p.pathOf(name), func(dir int, base string) error { return unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW) })
	known, found := p.node(name), nodeOf(&stat)
	switch {
	case err != nil && !nofollow.IsGone(err), found.mode == known.mode && found.isUntouched(known):
		return known
	case found.isLink() && p.IsPlaceholder(p.pathOf(name)):
		return node{}
	case found.exists():
		found.left = late
	}
	return found
}

func (p *plan) consider(c *change) {
	now := p.current(c.name)
	isHalfDone := p.wasInterruptedAt(c.name) && (!now.exists() || now.isDir())
	switch {
	case c.after.isRefreshOf(c.before):
		if now.isRefreshOf(c.before) {
			p.steps[c.name] = &change{c.name, now, c.before}
		}
		return
	case !c.before.exists() && !now.exists() && p.wasPacked(c.name):
		p.conflicts, p.packed = append(p.conflicts, c.name), append(p.packed, c.name)
		return
	case now.same(c.before) && (c.before.isCovered() || !c.before.exists() || c.after.exists()):
		return
	case c.before.isDir() && now.isDir() && c.after.isDir():
	case c.before.exists() && !c.before.isCovered():
		p.lost[c.before.left] = append(p.lost[c.before.left], c.name)
		return
	case !c.before.exists() && !now.isCovered() && now.kind() == c.after.kind():
		p.kept = append(p.kept, c.name)
		return
	case c.before.isDir() && now.isDir() && !isHalfDone: // it has been made again, and keeps its mode
		return
	}
	if !now.same(c.after) && !isHalfDone && (!now.isDir() || !c.after.isDir() || c.before.isDir()) {
		p.conflicts = append(p.conflicts, c.name)
	}
	p.steps[c.name] = &change{c.name, now, c.before}
}

// wasPacked tells a ref that git has only moved into packed-refs from one that is gone.
func (p *plan) wasPacked(name string) bool {
	i := strings.Index(name, "/refs/")
	if i < 0 || !p.isInGit(name) {
		return false
	}
	packed := name[:i] + "/packed-refs"
	l, changed := p.later[packed]
	if !changed || l.was.same(p.node(packed)) {
		return false
	}
	if p.packedRefs[packed] == nil {
		p.packedRefs[packed], _ = p.packs.read(p.node(packed))
	}
	return bytes.Contains(p.packedRefs[packed], []byte(" "+name[i+1:]+"\n"))
}

func (p *plan) wasInterruptedAt(name string) bool {
	by := p.later[name].by
	return by != nil && by.Interrupted && by.Target == p.target.ID
}

func (p *plan) considerHeld(c *change) {
	now, host := p.node(c.name), hostName(c.name)
	by, was := p.later[c.name].by, p.later[host].was
	if own := p.changeOf(p.target.ID, host); own != nil {
		was = own.before
	}
	if by != nil && !now.exists() && p.changeOf(by.ID, host) != nil && !was.same(p.current(host)) {
		// The change has reached the host, or has made way for the host's own.
		if p.conflicts = append(p.conflicts, host); was.isCovered() || !was.exists() {
			p.steps[host] = &change{host, p.current(host), was}
		}
	} else if !now.same(c.before) && !now.same(c.after) && (now.exists() || !p.wasInterruptedAt(c.name)) {
		p.conflicts = append(p.conflicts, c.name)
	}
	if p.target.Kind == api.ByAccept && p.changeOf(p.target.ID, host) == nil { // it is in an ignored directory
		p.lost[ignored] = append(p.lost[ignored], host)
	}
	if !now.same(c.before) {
		p.steps[c.name] = &change{c.name, now, c.before}
	}
}

// keepGitWhole keeps the objects that later work may need, and brings back those that git has
// pruned since, which what is restored may need.
func (p *plan) keepGitWhole() {
	movedOn, restored := map[string]bool{}, map[string]bool{}
	for name, l := range p.later {
		if gitDir, _ := p.inGit(name); !movedOn[gitDir] && !isHeld(name) && !p.wasInterruptedAt(name) {
			movedOn[gitDir] = !l.was.same(p.node(name))
		}
	}
	for name, step := range p.steps {
		if gitDir, _ := p.inGit(name); p.isGitObject(name) && !step.after.exists() && (p.partial || movedOn[gitDir]) {
			delete(p.steps, name)
		} else if step.after.exists() {
			restored[gitDir] = true
		}
	}
	for name, l := range p.later {
		if gitDir, _ := p.inGit(name); restored[gitDir] && p.isGitObject(name) && l.was.isCovered() && p.changeOf(p.target.ID, name) == nil && !p.node(name).exists() {
			p.steps[name] = &change{name: name, after: l.was}
		}
	}
	// An object is the same whoever has written it, and git packs them at any time.
	p.conflicts = slices.DeleteFunc(p.conflicts, func(name string) bool { return p.isGitObject(name) && p.steps[name] == nil })
}

// closeWhatWasOpened gives directories the modes back that an interrupted undo has widened.
func (p *plan) closeWhatWasOpened() {
	for name, l := range p.later {
		if p.wasInterruptedAt(name) && l.was.isDir() && p.changeOf(p.target.ID, name) == nil {
			if now := p.node(name); now.mode == l.was.mode|ownerAccess && now.mode != l.was.mode {
				p.steps[name] = &change{name, now, l.was}
			}
		}
	}
}

// makeWay plans the directories above a step, and looks into one that it replaces.
func (p *plan) makeWay(step *change) {
	if step.before.isDir() && !step.after.isDir() {
		p.objectToContent(step.name)
	}
	for name := step.name; !p.isRoot(name); {
		name = parentOf(name)
		if planned := p.steps[name]; planned != nil && planned.after.isDir() {
			return
		}
		now := p.current(name)
		if delete(p.steps, name); now.isDir() {
			return
		}
		if now.exists() {
			p.conflicts = append(p.conflicts, name)
		}
		dir := p.nodeBefore(p.target.ID, name)
		if !dir.isDir() {
			dir = node{mode: unix.S_IFDIR | 0o755}
		}
		p.steps[name] = &change{name, now, dir}
	}
}

// objectToContent takes what a directory holds besides the entry's own files for conflicts.
func (p *plan) objectToContent(dir string) {
	for base, n := range p.children(dir) {
		if name := dir + "/" + base; p.steps[name] == nil && n.isCovered() {
			p.conflicts, p.steps[name] = append(p.conflicts, name), &change{name: name, before: n}
		}
		p.objectToContent(dir + "/" + base)
	}
}

// check fails if a step is bound to.
func (p *plan) check() error {
	var need int64
	checked := map[string]bool{}
	for name, step := range p.steps {
		if err := p.packs.copy(io.Discard, step.after); err != nil {
			return err
		}
		if step.before.isFile() && step.before.isCovered() && !step.after.exists() {
			need -= step.before.size
		} else {
			need += max(step.after.size-step.before.size, 0)
		}
		if dir := parentOf(p.pathOf(hostName(name))); !checked[dir] && !isHeld(name) && (!step.before.isDir() || !step.after.isDir()) {
			if checked[dir] = true; !mayChange(dir) {
				return errors.New("you cannot write the directory that holds " + p.list([]string{name}))
			}
		}
	}
	var disk unix.Statfs_t
	if unix.Statfs(p.project, &disk) == nil && disk.Blocks > 0 && need > int64(disk.Bfree)*disk.Bsize {
		return errors.New("the project's disk has no room for what would come back")
	}
	return nil
}

// mayChange counts on opening up a directory of the user's own.
func mayChange(dir string) bool {
	var stat unix.Stat_t
	err := unix.Access(dir, unix.W_OK|unix.X_OK)
	return err == nil || nofollow.IsGone(err) || errors.Is(err, unix.EACCES) && (unix.Lstat(dir, &stat) != nil || stat.Uid == ourUID)
}
