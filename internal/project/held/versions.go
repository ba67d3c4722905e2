package held

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// This file lets the history save held changes, and bring them back.

// A Version is a held change that the shared sessions of a profile see.
type Version struct {
	Profile, Path string
	// Kind is File, Link, or Absent for a deletion.
	Kind Kind
	Perm uint32
	Data []byte
	// GitKeys says that Data has the changed keys of git's config, as FormatKeys writes them.
	GitKeys bool
	// Slot is the path to hold, if the store has none for this one yet.
	Slot policy.Protected
}

// Versions calls work for each held version of a project.
func (o Options) Versions(project string, work func(Version) error) error {
	entries, _ := os.ReadDir(o.pendingDir())
	for _, entry := range entries {
		fields := strings.SplitN(string(Read(o.pendingDir()+"/"+entry.Name())), "\x00", 3)
		if len(fields) < 3 || fields[0] != project || !o.Shelf(project, fields[1]).Exists() {
			continue
		}
		if err := o.Shelf(project, fields[1]).inShared(func(st *Store) error { return st.eachVersion(work) }); err != nil {
			return err
		}
	}
	return nil
}

// inShared brings the shared store up to date with the host, and calls work while it is locked.
func (s *Shelf) inShared(work func(*Store) error) error {
	st := s.store(sharedStore)
	defer st.Close()
	return st.transact(func() error {
		st.syncAll(nil)
		return work(st)
	})
}

// isLive tells a change that sessions see from one that has been set aside, or cannot be read.
func (c Change) isLive() bool { return c.saved == "" && c.broken == nil }

func (st *Store) eachVersion(work func(Version) error) error {
	for _, c := range st.changes {
		if !c.isLive() {
			continue
		}
		v := Version{Profile: st.profile, Path: c.Path, Kind: File, Perm: 0o644, Data: FormatKeys(c.Keys), GitKeys: true}
		if c.slot.Form != asGitConfig {
			content, err := c.read()
			if err != nil {
				continue // the next sync takes it for broken
			}
			v.Kind, v.Perm, v.Data, v.GitKeys = content.Kind, content.Perm, content.Data, false
		}
		if err := work(v); err != nil {
			return err
		}
	}
	return nil
}

// FormatKeys writes a line for each key, with its name and its new values, all quoted. The
// history stores that.
func FormatKeys(keys []gitconfig.Change) (text []byte) {
	for _, c := range keys {
		text = fmt.Appendf(text, "%q =", c.Key[:len(c.Key)-len(c.Name)]+c.Name)
		for _, value := range c.New {
			text = fmt.Appendf(text, " %q", value)
		}
		text = append(text, '\n')
	}
	return text
}

func parseKeys(text []byte) (keys []gitconfig.Change) {
	for line := range strings.Lines(string(text)) {
		var words []string
		for quoted, err := strconv.QuotedPrefix(line); err == nil; quoted, err = strconv.QuotedPrefix(line) {
			word, _ := strconv.Unquote(quoted)
			words, line = append(words, word), strings.TrimLeft(line[len(quoted):], " =")
		}
		if len(words) > 0 {
			end := strings.LastIndexByte(words[0], '.') + 1
			keys = append(keys, gitconfig.Change{Key: words[0][:end] + strings.ToLower(words[0][end:]), Name: words[0][end:], New: words[1:]})
		}
	}
	return keys
}

// Drop makes the shared sessions see the host's versions of some paths again.
func (s *Shelf) Drop(paths []string) error {
	slices.Sort(paths)
	return s.inShared(func(st *Store) (err error) {
		for _, c := range st.changes {
			if _, found := slices.BinarySearch(paths, c.Path); found && c.isLive() {
				err = cmp.Or(err, st.drop(c))
			}
		}
		st.syncAll(nil)
		return err
	})
}

// PutVersions makes each the held version of its path.
func (o Options) PutVersions(project string, versions []Version) (err error) {
	byProfile := map[string][]Version{}
	for _, v := range versions {
		byProfile[v.Profile] = append(byProfile[v.Profile], v)
	}
	for profile, versions := range byProfile {
		err = errors.Join(err, o.Shelf(project, profile).inShared(func(st *Store) (err error) {
			for _, isDeletion := range []bool{true, false} { // a file may take the place of a directory
				for _, v := range versions {
					if (v.Kind == Absent) == isDeletion {
						err = cmp.Or(err, st.put(v))
					}
				}
			}
			st.syncAll(nil)
			return err
		}))
	}
	return err
}

func (st *Store) put(v Version) error {
	s, err := st.slotFor(v)
	if err != nil {
		return fmt.Errorf("hold %s: %w", st.Display(v.Path), err)
	}
	if host, _ := read(s.Path); s.Form == asFile && !host.HasContent() { // the slot was waiting for its return
		s.Base = Tree{}
	}
	content := version{Node: Node{Entry: Entry{Kind: v.Kind}}, Data: v.Data, Perm: v.Perm}
	switch path := st.copyOf(s) + v.Path[len(s.Path):]; {
	case v.GitKeys != (s.Form == asGitConfig), s.Form != asDir && s.Path != v.Path, s.Form == asDir && s.Path == v.Path:
		return fmt.Errorf("hold %s: the host has another kind of file there now", st.Display(v.Path))
	case v.GitKeys:
		edited, err := gitconfig.Edit(Read(path), parseKeys(v.Data))
		if err != nil {
			return fmt.Errorf("hold %s: %w", st.Display(v.Path), err)
		}
		return st.rewriteCopy(s, version{Node: s.Base[""], Data: s.Text, Perm: 0o644}, func([]byte) []byte { return edited })
	case s.Form == asFile && v.Kind != File:
		return st.markDeleted(s, string(v.Data))
	case s.Form == asFile:
		s.Deleted, s.Link, st.modified = false, "", true
		return overwrite(path, content)
	case v.Kind == Absent:
		return remove(path)
	default:
		return cmp.Or(makeDirs(st.copyOf(s), filepath.Dir(path)), replace(path, content))
	}
}

// slotFor returns the innermost slot that holds a version's path, and makes one if need be.
func (st *Store) slotFor(v Version) (*slot, error) {
	for path := v.Path; path != "/"; path = filepath.Dir(path) {
		if s := st.Slots[path]; s != nil && s.Base != nil && (s.Form == asDir) == (path != v.Path) {
			return s, nil
		}
	}
	item := v.Slot
	if item.Path == "" {
		item = policy.Protected{Path: v.Path, Tree: st.project}
	}
	if item.Dir = item.Path != v.Path; v.GitKeys {
		item.Role = policy.GitConfig
	} else if item.Role == policy.GitConfig {
		item.Role = policy.Settings
	}
	st.want(item, "")
	s, sync := st.Slots[item.Path], st.syncFiles
	if s.Form == asGitConfig {
		sync = st.syncGitConfig
	}
	err := makeDirs(st.dir, st.treeDir(s.Tree))
	if err == nil {
		_, err = sync(s)
	}
	if err == nil && s.Base == nil {
		err = errors.New("the host has no such file")
	}
	return s, err
}

// Overwrite changes a file of the host's in place, so that the guards on it stay.
func (s *Shelf) Overwrite(path string, data []byte, perm uint32) error {
	st := s.store(sharedStore)
	defer st.Close()
	return st.transact(func() error {
		grantAccess(path, 0o400)
		old, err := read(path)
		if err != nil {
			return err
		}
		v := textFile(data)
		v.Perm = perm
		return st.writeInPlace(path, old, v, "")
	})
}
