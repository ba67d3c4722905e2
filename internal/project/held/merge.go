package held

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// syncAll brings each copy up to date with the host, and lists the changes. Those to paths
// that a policy leaves unprotected are applied instead.
func (st *Store) syncAll(policies []*policy.Policy) {
	st.changes, st.unheld, st.busy = nil, map[string]error{}, false
	for _, path := range slices.Sorted(maps.Keys(st.Slots)) {
		s, sync := st.Slots[path], st.syncFiles
		if s.Form == asGitConfig {
			sync = st.syncGitConfig
		}
		changes, err := sync(s)
		if err != nil {
			st.unheld[path] = err
		}
		changes = slices.DeleteFunc(changes, func(c Change) bool {
			isUnprotected := func(p *policy.Policy) bool { return p.IsUnprotected(c.Path) }
			return c.name != "" && c.Refusal() == "" && slices.ContainsFunc(policies, isUnprotected) && st.apply(c) == nil
		})
		st.changes = append(st.changes, changes...)
	}
	st.publish()
}

// syncFiles merges three versions of a file or directory: the base, the host's and the copy.
func (st *Store) syncFiles(s *slot) ([]Change, error) {
	host, hostErr := st.scanHost(s)
	if _, err := os.Lstat(st.copyOf(s)); s.Base == nil || errors.Is(err, fs.ErrNotExist) {
		if hostErr == nil {
			hostErr = st.makeCopy(s, host)
		}
		return st.displacedChanges(s, host), hostErr
	}
	if err := st.adoptWritten(s); err != nil {
		return nil, err
	}
	inside, err := st.scanCopy(s)
	if err != nil {
		return []Change{{Path: s.Path, slot: s, store: st, broken: err}}, hostErr
	}
	// While the host has nothing that a copy could be mounted on, the slot waits for its return.
	if s.fits(host) && hostErr == nil {
		hostErr = st.takeOn(s, host, inside)
	}
	return append(st.liveChanges(s, host, inside), st.displacedChanges(s, host)...), hostErr
}

// scanHost takes a file's placeholder for no file.
func (st *Store) scanHost(s *slot) (Tree, error) {
	host, err := st.Scanner.Scan(s.Path, s.Scope)
	if s.Form != asFile {
		return host, err
	}
	if is := host[""].Kind == Link && st.IsPlaceholder(s.Path); is != s.Placeholder {
		s.Placeholder, st.modified = is, true
	}
	if s.Placeholder {
		return Tree{}, err
	}
	return host, err
}

func (s *slot) fits(host Tree) bool {
	return (host[""].Kind == File || s.Placeholder) && s.Form == asFile || host[""].Kind == Dir && s.Form == asDir
}

// makeCopy starts a slot from nothing. Its directories are watched only once they are filled,
// or that would seem a change.
func (st *Store) makeCopy(s *slot, host Tree) (err error) {
	s.Copy, s.Base, s.Deleted, s.Link, st.modified = randomName(), Tree{}, s.Form == asFile, "", true
	inside := Tree{}
	if s.Form == asDir {
		err, inside[""] = MakeDir(st.copyOf(s)), Node{Entry: Entry{Kind: Dir}}
	} else {
		err = create(st.copyOf(s), textFile(nil))
	}
	if err == nil && s.Form == asFile && s.Placeholder {
		err = st.markDeleted(s, "")
	}
	if err == nil && s.fits(host) {
		err = st.takeOn(s, host, inside)
	}
	if err != nil {
		s.Base = nil
		return errors.Join(err, remove(st.copyOf(s)))
	}
	for name, n := range inside {
		if n.Kind == Dir && st.Scanner.Visit != nil {
			st.Scanner.Visit(st.copyOf(s) + name)
		}
	}
	return nil
}

// scanCopy returns what sessions see. It omits only the stubs of what the host has.
func (st *Store) scanCopy(s *slot) (Tree, error) {
	switch {
	case s.Link != "":
		return Tree{"": {Entry: Entry{Kind: Link, Sum: sha256.Sum256([]byte(s.Link))}}}, nil
	case s.Deleted && s.Form == asFile:
		return Tree{}, nil
	}
	scope := Scope{OmitSamples: s.OmitSamples}
	for name, n := range s.Base {
		if n.Kind == OmittedDir || n.Kind == OmittedFile {
			scope.Omit = append(scope.Omit, name[1:])
		}
	}
	return st.Scanner.scan(st.copyOf(s), scope, true)
}

// takeOn gives the copy what the host has changed, and updates inside and the base to match.
func (st *Store) takeOn(s *slot, host, inside Tree) error {
	var changed []string
	for _, name := range namesOf(s.Base, host) {
		if old, now := s.Base[name], host[name]; old.Entry != now.Entry {
			changed = append(changed, name)
		} else if now.Kind == File && now.Modified != old.Modified && inside[name].Entry == now.Entry {
			// Git compares this with the time in the index, which the host's git has written.
			_ = nofollow.ByName(st.copyOf(s)+name, func(file string) error {
				times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(now.Modified)}
				return unix.UtimesNanoAt(unix.AT_FDCWD, file, times, unix.AT_SYMLINK_NOFOLLOW)
			})
			s.Base[name], st.modified = now, true
		}
	}
	if len(changed) == 0 {
		return nil
	}
	if st.modified = true; s.Form == asDir {
		s.Placeholder = st.IsPlaceholder(s.Path)
	}
	had := len(s.Displaced)
	err := st.displaceConflicts(s, changed, host, inside)
	if err == nil && len(s.Displaced) > had {
		err, st.modified = st.save(), true // before the copy is overwritten
	}
	if err != nil {
		return err
	}
	for _, name := range slices.Backward(changed) { // what is in a directory goes first
		if host[name].Kind == Absent {
			if err := st.install(s, name, host[name], inside); err != nil {
				return err
			}
		}
	}
	for _, name := range changed {
		if host[name].Kind != Absent {
			if err := st.install(s, name, host[name], inside); err != nil {
				return err
			}
		}
	}
	return nil
}

func namesOf(a, b Tree) []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	return slices.Compact(names)
}

func parentName(name string) string { return name[:strings.LastIndexByte(name, '/')] }

// displaceConflicts sets aside the held changes that are in the way of the host's.
func (st *Store) displaceConflicts(s *slot, changed []string, host, inside Tree) error {
	// The host claims each name that it changed, the directories above, and all beneath a file.
	claimed, files := map[string]bool{}, map[string]bool{}
	for _, name := range changed {
		claimed[name], files[name] = true, host[name].Kind != Absent && host[name].Kind != Dir
		for dir := name; dir != "" && host[name].Kind != Absent; claimed[dir] = true {
			dir = parentName(dir)
		}
	}
	for _, c := range st.liveChanges(s, s.Base, inside) {
		conflicts := claimed[c.name]
		for dir := c.name; dir != "" && !conflicts; conflicts = files[dir] {
			dir = parentName(dir)
		}
		if conflicts && c.New != contentOf(host[c.name]) {
			if err := st.displace(c); err != nil {
				return err
			}
		}
	}
	return nil
}

func (st *Store) displace(c Change) error {
	if slices.ContainsFunc(c.slot.Displaced, func(d displaced) bool { return d.Name == c.name && d.Entry == c.New }) {
		return nil
	}
	d := displaced{Name: c.name, Saved: randomName()}
	if c.New.HasContent() {
		v, err := c.read()
		if d.Entry = v.Entry; err == nil {
			err = cmp.Or(makeDirs(st.dir, st.dir+"/displaced"), create(st.dir+"/displaced/"+d.Saved, textFile(v.Data)))
		}
		if err != nil {
			return err
		}
	}
	c.slot.Displaced, st.modified = append(c.slot.Displaced, d), true
	return nil
}

// displaceAll is for a slot whose path has become another kind of thing on the host.
func (st *Store) displaceAll(s *slot) {
	if s.Copy == "" {
		return
	}
	if s.Form == asGitConfig {
		if inside, err := read(st.copyOf(s)); err == nil && inside.Kind == File {
			s.displaceKeys(gitconfig.Compare(s.Text, inside.Data))
		}
		return
	}
	inside, _ := st.scanCopy(s)
	for _, c := range st.liveChanges(s, s.Base, inside) {
		_ = st.displace(c) // the old copy stays until the next sweep
	}
}

// install makes one name in the copy as it is on the host, where it was last seen as want.
func (st *Store) install(s *slot, name string, want Node, inside Tree) (err error) {
	top := st.copyOf(s)
	path := top + name
	if want.Kind != Absent {
		s.Deleted, s.Link = false, ""
		err = makeDirs(top, filepath.Dir(path))
	}
	switch {
	case err != nil:
	case want.Kind == Absent && s.Form == asFile: // a placeholder has taken the file's name
		err = st.markDeleted(s, "")
	case want.Kind == Absent && inside[name].Kind == Dir:
		_ = removeDir(path) // it may have held files of its own
	case want.Kind == Absent:
		err = remove(path)
	case want.Kind == Dir, want.Kind == OmittedDir:
		err = makeDirs(top, path)
	case want.Kind == OmittedFile:
		err = replace(path, textFile(nil))
	default:
		want, err = st.installContent(s, name, inside[name])
	}
	if err != nil {
		return err
	}
	if want.Kind != Dir && inside[name].Kind == Dir && want.Kind != Absent {
		maps.DeleteFunc(inside, func(inner string, _ Node) bool { return strings.HasPrefix(inner, name+"/") })
	}
	if s.Base[name], inside[name] = want, want; want.Kind == Absent {
		delete(s.Base, name)
		delete(inside, name)
	}
	return nil
}

// installContent returns what it found, which may be newer than what the scan saw.
func (st *Store) installContent(s *slot, name string, had Node) (Node, error) {
	v, err := read(s.Path + name)
	switch {
	case err != nil:
		return Node{}, err
	case !v.HasContent() || name == "" && v.Kind != File: // the host is at work on it, so another sync follows
		return had, nil
	case name == "":
		return v.Node, overwrite(st.copyOf(s), v)
	case had.Kind == Absent && create(st.copyOf(s)+name, v) == nil:
		return v.Node, nil
	}
	return v.Node, replace(st.copyOf(s)+name, v)
}
