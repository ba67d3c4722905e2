package history

import (
	"maps"
	"os"
	"slices"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/pathname"

	"golang.org/x/sys/unix"
)

const (
	// An ignored file is saved up to maxIgnored, and once saved, up to maxOnceSaved.
	maxIgnored, maxOnceSaved = 1 << 20, 32 << 20
	maxNames                 = 500_000
	maxPath                  = 4000
)

// A finding is a name whose node differs from the index's.
type finding struct {
	change
	// adopted says that it is not known how the name was before, so that this is no change.
	adopted bool
	// unread is a file whose content has yet to be saved.
	unread bool
}

// A scan compares the tree with the index, by all but reading files.
type scan struct {
	*checkpoint
	rules    rules
	findings []*finding
	// names is how many the index would have.
	names int64
	err   error
}

// A parent is a directory as the names in it need to know it.
type parent struct {
	fd int
	node
	// adopting says that what it held before is not known.
	adopting bool
}

func (c *checkpoint) newScan() *scan {
	return &scan{checkpoint: c, names: c.Names, rules: rules{home: c.Home, project: c.project, global: c.Ignore, scopes: map[string]*scope{}}}
}

// look examines some names, with all that is beneath them.
func (s *scan) look(names []string) {
	names = outermost(names)
	listed := map[string]bool{}
	for i := range names {
		for !s.isRoot(names[i]) && !s.isListed(parentOf(names[i]), listed) {
			names[i] = parentOf(names[i])
		}
	}
	for _, name := range outermost(names) {
		s.lookAt(name)
	}
}

// outermost returns the names that are beneath no other, sorted.
func outermost(names []string) []string {
	all := make(map[string]bool, len(names))
	for _, name := range names {
		all[name] = true
	}
	names = slices.DeleteFunc(names, func(name string) bool {
		for name = parentOf(name); name != "" && !all[name]; {
			name = parentOf(name)
		}
		return name != ""
	})
	slices.Sort(names)
	return slices.Compact(names)
}

// isListed reports whether the index has a directory's names, and that can still be searched.
func (s *scan) isListed(dir string, known map[string]bool) bool {
	if is, isKnown := known[dir]; isKnown {
		return is
	}
	n := s.node(dir)
	fd, err := nofollow.OpenFD(s.pathOf(dir)+"/.", unix.O_PATH, 0)
	if err == nil {
		_ = unix.Close(fd)
	}
	known[dir] = err == nil && n.isDir() && n.left == saved
	return known[dir]
}

func (s *scan) lookAt(name string) {
	old := s.node(name)
	in := parent{adopting: s.adopting[name]}
	if !s.isRoot(name) {
		in.node = s.node(parentOf(name))
	}
	switch err := nofollow.At(s.pathOf(name), func(fd int, base string) error {
		in.fd = fd
		s.visit(in, base, name, old)
		return nil
	}); {
	case nofollow.IsGone(err):
		s.remove(name, old, false)
	case err != nil:
		s.err = &os.PathError{Op: "open the directory of", Path: s.pathOf(name), Err: err}
	}
}

func (s *scan) visit(in parent, base, name string, old node) {
	var stat unix.Stat_t
	path := s.pathOf(name)
	err := unix.Fstatat(in.fd, base, &stat, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil && !nofollow.IsGone(err) { // it stays as it was known
		return
	}
	now := nodeOf(&stat)
	if !now.exists() || s.isNoPart(name, path, old, now) {
		s.remove(name, old, false)
		return
	}
	if s.Progress.found(); !old.exists() {
		s.names++
	}
	f := &finding{change: change{name, old, now}, adopted: in.adopting && !old.exists()}
	if f.adopted {
		f.after.flags = in.flags & planted
	}
	if now.isDir() {
		s.visitDir(in, base, f, stat.Dev)
		return
	}
	if s.removeChildren(name, old, false); stat.Nlink > 1 && now.isFile() && !s.isInGit(name) {
		f.after.flags |= linked
		s.Watch(path, stat.Dev, false)
	}
	s.visitFile(in, base, f)
	s.note(f)
}

// isNoPart also passes over the worktrees that lie in a bare repository, the project among them.
func (s *scan) isNoPart(name, path string, old, now node) bool {
	isWorkTree := name[0] == '/' && now.isDir() && pathname.Within(s.project, string(s.GitDir)) && (path == s.project || gitDirOf(path) != "")
	return isWorkTree || IsTransient(path, s.project, string(s.GitDir)) || path == string(s.State) ||
		(now.isLink() || now.isDir() && !old.exists()) && s.IsPlaceholder(path)
}

func (s *scan) note(f *finding) {
	if f.after.same(f.before) {
		f.after.flags |= f.before.flags & planted
	}
	if f.unread || f.after != f.before {
		s.findings = append(s.findings, f)
	}
}

func (s *scan) visitFile(in parent, base string, f *finding) {
	old, now, path := f.before, &f.after, s.pathOf(f.name)
	wasSaved := old.isCovered() && now.size <= maxOnceSaved
	isIgnored := in.has(partial) || now.size > maxIgnored && (!s.isInGit(f.name) && s.rules.ignores(path, false) || s.staysIgnored(path, old))
	isSame := now.mode == old.mode && now.stamp == old.stamp
	switch {
	case isIgnored && !wasSaved && !s.wasRestored(f.name) && !s.rules.tracks(path):
		now.left = ignored
	case isSame && old.left == saved && !old.has(racy) && !s.Dirty[path]:
		now.content, now.meaning = old.content, old.meaning
	case s.cameTooLate(now.changed):
		now.left, now.modified = late, 0
	case now.isLink():
		text := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(in.fd, base, text)
		if now.content = string(text[:max(n, 0)]); err != nil { // it has just been replaced
			now.left = late
		}
	case now.size > s.Budget, isSame && old.left == overBudget && !s.retrying:
		now.left = overBudget
	default:
		f.unread = true
	}
}

// staysIgnored keeps the deletion of a repository from bringing in all that it ignored.
func (s *scan) staysIgnored(path string, old node) bool {
	return (old.left == ignored || old.has(partial)) && s.rules.scopeOf(parentOf(path)) == nil
}

func (s *scan) visitDir(in parent, base string, f *finding, device uint64) {
	old, now, path := f.before, &f.after, s.pathOf(f.name)
	wasCovered := old.isDir() && old.isCovered()
	gitDir, _ := s.inGit(f.name)
	isIgnored := in.has(partial) || f.name != "." && gitDir == "" && (s.rules.ignores(path, true) || old.isDir() && s.staysIgnored(path, old))
	switch {
	case isIgnored && !wasCovered && !s.wasRestored(f.name) && !s.rules.tracks(path):
		now.left = ignored
	case !wasCovered && (s.names > maxNames || len(path) > maxPath):
		now.left = tooMany
	case s.ctx.Err() != nil && wasCovered:
		return
	case s.ctx.Err() != nil:
		now.left = late
	default:
		if isIgnored {
			now.flags |= partial
		}
		s.Watch(path, device, true)
		s.list(in.fd, base, f)
	}
	s.note(f)
}

func (s *scan) list(outer int, base string, f *finding) {
	fd, err := unix.Openat(outer, base, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	var bases []string
	if err == nil {
		dir := os.NewFile(uintptr(fd), base)
		defer dir.Close()
		if err = unix.Faccessat(fd, ".", unix.F_OK, 0); err == nil { // it may be readable, but not searchable
			bases, err = dir.Readdirnames(0)
		}
	}
	switch {
	case isOurFault(err):
		s.err = err
	case nofollow.IsGone(err):
	case err != nil:
		f.after.left = unreadable
		return
	case !f.before.isCovered() && s.names+int64(len(bases)) > maxNames:
		f.after.left = tooMany
		return
	}
	in := parent{fd, f.after, f.adopted || f.before.isDir() && f.before.left != saved}
	in.flags |= f.before.flags & planted
	var known map[string]node
	if f.before.isDir() {
		known = maps.Collect(s.children(f.name))
	}
	for _, base := range bases {
		old := known[base]
		delete(known, base)
		s.visit(in, base, f.name+"/"+base, old)
	}
	for base, old := range known {
		s.remove(f.name+"/"+base, old, false)
	}
}

// remove notes that a name is gone. To forget it instead makes that no change.
func (s *scan) remove(name string, old node, forget bool) {
	if old.exists() {
		s.names--
		s.findings = append(s.findings, &finding{change: change{name: name, before: old}, adopted: forget})
		s.removeChildren(name, old, forget)
	}
}

func (s *scan) removeChildren(name string, old node, forget bool) {
	if !old.isDir() {
		return
	}
	for base, child := range s.children(name) {
		s.remove(name+"/"+base, child, forget)
	}
}
