package placeholder

import (
	"errors"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/project"
)

// A Keeper is the directory of records, which a user's supervisors share.
type Keeper string

// Has reports whether path is a placeholder that has nothing of the user's.
func (k Keeper) Has(path string) bool {
	if k.isLinked(path) {
		return true
	}
	file, err := os.Open(k.recordOf(path))
	if err != nil {
		return false
	}
	defer file.Close()
	r, _ := load(file)
	return r != nil && k.isInert(r)
}

func (k Keeper) recordOf(path string) string { return filepath.Join(string(k), project.Hash(path)) }

func (k Keeper) isInert(r *record) bool {
	switch {
	case r.Place.Dir:
		return r.Place.hasOnlyLitter()
	case r.Content != "":
		return string(read(r.Place.Path)) == r.Content
	}
	return k.isLinked(r.Place.Path)
}

// update makes a placeholder if the name is free, and keeps the record's meaning: it is
// empty unless what is there is ours.
func (k Keeper) update(place Place, file *os.File, in exclusion) error {
	r, err := load(file)
	if err != nil {
		return err
	}
	if k.isStray(place.Path) {
		_ = nofollow.ByName(place.Path, os.Remove)
	}
	if k.isLinked(place.Path) {
		_ = k.adopt(place.Path) // if that fails, the link leads to the file meanwhile
	}
	switch isFree := !exists(place.Path); {
	case r != nil && !isFree && k.isInert(r):
		return k.list(r, file, in)
	case !isFree && !k.isLinked(place.Path):
		return k.disown(r, file)
	case r == nil:
		r = &record{}
	}
	r.Place, r.Content = place, ""
	if err = r.save(file); err == nil {
		err = k.list(r, file, in)
	}
	if err == nil {
		err = k.create(place)
	}
	if err == nil || k.isLinked(place.Path) {
		return nil
	}
	if errors.Is(err, fs.ErrExist) || errors.Is(err, unix.EROFS) {
		err = nil // the name is taken, or nobody can take it
	}
	return errors.Join(err, k.disown(r, file))
}

// create fails with fs.ErrExist if the name is taken.
func (k Keeper) create(place Place) error {
	if place.Dir {
		return mkdir(place.Path)
	}
	target := k.target(place.Path)
	if !k.isLinked(place.Path) {
		_ = os.Remove(target) // the user has removed the link to it
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o700); err != nil {
		return err
	}
	return nofollow.ByName(place.Path, func(name string) error { return unix.Symlink(target, name) })
}

// list hides a placeholder from the repository that it is in, and from no other.
func (k Keeper) list(r *record, file *os.File, in exclusion) error {
	if r.Listed != in {
		k.setExcluded(r, false)
		r.Listed = in
		if err := r.save(file); err != nil {
			return err
		}
	}
	k.setExcluded(r, true)
	return nil
}

// setExcluded may fail, since showing in git status is better than no protection.
func (k Keeper) setExcluded(r *record, excluded bool) {
	if r.Listed.File != "" {
		_ = k.locked(r.Listed.File, func() error { return r.Listed.set(r.Place.Path, excluded) })
	}
}

// disown leaves what is at the place to the user.
func (k Keeper) disown(r *record, file *os.File) error {
	if r == nil {
		return nil
	}
	k.setExcluded(r, false)
	_ = os.RemoveAll(filepath.Dir(k.target(r.Place.Path)))
	return file.Truncate(0)
}

// Sweep clears away the placeholders that nobody holds, and keeps what the user has written.
func (k Keeper) Sweep() {
	entries, _ := os.ReadDir(string(k))
	for _, entry := range entries {
		k.sweep(entry.Name())
	}
}

// sweep leaves the record for the next sweep if it fails.
func (k Keeper) sweep(key string) {
	_ = k.locked(key, func() error {
		file, err := os.OpenFile(filepath.Join(string(k), key), os.O_RDWR, 0)
		if err != nil {
			return err
		}
		defer filelock.Release(file)
		if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			return err
		}
		r, err := load(file)
		if r != nil && k.isLinked(r.Place.Path) {
			err = k.adopt(r.Place.Path)
		}
		if err == nil && r != nil && k.isInert(r) {
			err = r.Place.remove()
		}
		if err != nil {
			return err
		}
		return errors.Join(k.disown(r, file), os.Remove(file.Name()))
	})
}

// locked keeps out others who work on the same name, in any supervisor. Each name is
// one byte of a lock file, so a project on a dead mount holds up no other.
func (k Keeper) locked(name string, work func() error) error {
	if err := os.MkdirAll(string(k), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(string(k)+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &lock)
	}
	if err != nil {
		return err
	}
	return work()
}
