package held

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// staleLock is far longer than git keeps its config locked.
const staleLock = 5 * time.Second

var (
	errLocked = errors.New("git has it locked")
	errSyntax = errors.New("it has a syntax error, or is too large")
)

// syncGitConfig merges by key, and passes the harmless keys to the host.
func (st *Store) syncGitConfig(s *slot) ([]Change, error) {
	host, err := read(s.Path)
	if err == nil && host.Kind == File {
		err = st.takeOnKeys(s, host)
	}
	if errors.Is(err, errLocked) {
		st.busy, err = true, nil
	}
	if s.Base == nil {
		return nil, err
	}
	change := Change{Path: s.Path, store: st, slot: s, Displaced: host.Kind != File}
	inside, readErr := read(st.copyOf(s))
	if change.broken = readErr; readErr == nil && !bytes.Equal(inside.Data, s.Text) && !gitconfig.IsValid(inside.Data) {
		change.broken = errSyntax
	}
	if change.broken != nil {
		return []Change{change}, err
	}
	change.Keys = gitconfig.Compare(s.Text, inside.Data)
	if harmless := harmlessKeys(change.Keys, s.Text, filepath.Dir(s.Path)); len(harmless) > 0 && !change.Displaced {
		st.busy = st.writeKeys(s, harmless) != nil || st.busy
		change.Keys = gitconfig.Compare(s.Text, inside.Data)
	}

	values := gitconfig.Values(host.Data)
	isAgreed := func(c gitconfig.Change) bool { return slices.Equal(c.New, values[c.Key]) }
	if slices.ContainsFunc(s.DisplacedKeys, isAgreed) {
		s.DisplacedKeys, st.modified = slices.DeleteFunc(s.DisplacedKeys, isAgreed), true
	}
	displaced := Change{Path: s.Path, store: st, slot: s, Displaced: true, Keys: s.DisplacedKeys, saved: "keys"}
	return slices.DeleteFunc([]Change{change, displaced}, func(c Change) bool { return len(c.Keys) == 0 }), err
}

// takeOnKeys makes the copy the host's config, with the held keys that the host has left alone.
func (st *Store) takeOnKeys(s *slot, host version) error {
	info, err := os.Lstat(st.copyOf(s))
	isIntact := s.Base != nil && err == nil && info.Mode().IsRegular()
	if isIntact && info.Mode()&0o600 != 0o600 {
		grantAccess(st.copyOf(s), 0o600)
	}
	if isIntact && bytes.Equal(host.Data, s.Text) {
		return st.checkUnlocked(s)
	}
	if s.Base == nil {
		s.Copy, st.modified = randomName(), true
		if err = cmp.Or(create(st.sourceOf(s), symlink(shown(s, ""))), create(st.copyOf(s), host)); err == nil {
			s.Base, s.Text = Tree{"": host.Node}, host.Data
		}
		return err
	}
	return st.rewriteCopy(s, host, func(inside []byte) []byte {
		if !isIntact {
			return host.Data
		}
		values := gitconfig.Values(host.Data)
		var kept, lost []gitconfig.Change
		for _, c := range gitconfig.Compare(s.Text, inside) {
			if slices.Equal(c.Old, values[c.Key]) {
				kept = append(kept, c)
			} else {
				lost = append(lost, gitconfig.Change{Key: c.Key, Old: values[c.Key], New: c.New})
			}
		}
		merged, err := gitconfig.Edit(host.Data, kept)
		if err != nil {
			merged, lost = host.Data, append(lost, kept...)
		}
		if s.displaceKeys(lost); len(lost) > 0 {
			st.modified = true
			_ = st.save() // before the copy is overwritten. The transaction's end reports a failure
		}
		return merged
	})
}

func (s *slot) displaceKeys(keys []gitconfig.Change) {
	known := map[string]bool{}
	s.DisplacedKeys = slices.DeleteFunc(append(s.DisplacedKeys, keys...), func(c gitconfig.Change) bool {
		name := fmt.Sprintf("%q %q", c.Key, c.New)
		defer func() { known[name] = true }()
		return known[name]
	})
}

// checkUnlocked removes a lock that a killed git has left. Sessions could not find it.
func (st *Store) checkUnlocked(s *slot) error {
	lock := st.copyOf(s) + ".lock"
	switch info, err := os.Lstat(lock); {
	case err != nil:
		return nil
	case time.Since(info.ModTime()).Abs() < staleLock:
		return errLocked
	}
	return remove(lock)
}

// rewriteCopy changes the copy as git does, under git's lock, and makes host the base.
func (st *Store) rewriteCopy(s *slot, host version, edit func(inside []byte) []byte) error {
	path := st.copyOf(s)
	grantAccess(filepath.Dir(path), 0o700)
	if err := cmp.Or(st.checkUnlocked(s), create(path+".lock", textFile(nil))); errors.Is(err, fs.ErrExist) {
		return errLocked
	} else if err != nil {
		return err
	}
	inside, _ := read(path)
	edited := host
	edited.Data, edited.Modified = edit(inside.Data), 0
	err := errors.Join(replace(path, edited), remove(path+".lock"))
	if err == nil {
		s.Base, s.Text, st.modified = Tree{"": host.Node}, host.Data, true
	}
	return err
}

// writeKeys changes the host's config. Git would rename its lock over the file, and so
// drop the guards. We take the lock only to keep git out, since sessions can write it.
func (st *Store) writeKeys(s *slot, keys []gitconfig.Change) error {
	lock := s.Path + ".lock"
	release, err := st.takeLock(lock)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%w; if no git is running, remove %s", errLocked, lock)
	} else if err != nil {
		return err
	}
	defer release()
	old, err := read(s.Path)
	if err != nil || old.Kind != File || !bytes.Equal(old.Data, s.Text) {
		return cmp.Or(err, errChanged)
	}
	edited := old
	if edited.Data, err = gitconfig.Edit(old.Data, keys); err != nil {
		return err
	}
	edited.Modified = 0
	if err := st.writeInPlace(s.Path, old, edited, lock); err != nil {
		return err
	}
	s.Text, st.modified = edited.Data, true
	return nil
}
