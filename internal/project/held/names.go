package held

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/project"

	"golang.org/x/sys/unix"
)

// This file has what sessions do to the name of a held path. That name is a mount point,
// so the kernel lets them neither remove it nor make it anew.
//
// A deleted file is covered by a symlink that leads nowhere. A plain write follows that link
// and makes a file at its end, which then becomes the copy.

const deletedSuffix = ".deleted"

// coverOf returns the host's path of the symlink that is shown in front of a slot's copy, or "".
func (st *Store) coverOf(s *slot) string {
	if s.Form != asFile || !s.Deleted {
		return ""
	}
	return st.sourceOf(s) + "." + project.Hash(s.Link)
}

// IsCoverText reports whether a symlink's text is that of a deleted file's cover.
func IsCoverText(text string) bool {
	return strings.HasPrefix(text, shownTrees+"/") && strings.HasSuffix(text, deletedSuffix)
}

// IsFile reports whether path is held as a single file, whose name sessions can remove.
func (st *Store) IsFile(path string) bool { return st.Has(path) && st.Slots[path].Form == asFile }

// IsDir reports whether path is held as a directory.
func (st *Store) IsDir(path string) bool { return st.Has(path) && st.Slots[path].Form == asDir }

// IsDeleted reports whether sessions take the name of a held path for free.
func (st *Store) IsDeleted(path string) bool {
	return st.Has(path) && st.Slots[path].Deleted && st.Slots[path].Link == ""
}

// LinkAt returns the text of the symlink that sessions have made at a held path, or "".
func (st *Store) LinkAt(path string) string {
	if !st.Has(path) {
		return ""
	}
	return st.Slots[path].Link
}

// change applies work to a slot as it is now.
func (st *Store) change(path string, work func(*slot) error) error {
	return st.transact(func() error {
		s := st.Slots[path]
		if s == nil {
			return unix.EBUSY
		}
		return work(s)
	})
}

// Delete removes a name, or with a link makes it a symlink with that text.
func (st *Store) Delete(path, link string) error {
	return st.change(path, func(s *slot) error { return st.markDeleted(s, link) })
}

func (st *Store) markDeleted(s *slot, link string) error {
	if s.Deleted, s.Link, st.modified = true, link, true; s.Form != asFile {
		return nil
	}
	text := cmp.Or(link, shown(s, deletedSuffix))
	if err := create(st.coverOf(s), symlink(text)); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

// Revive makes a name anew. A file is then empty.
func (st *Store) Revive(path string) error { return st.empty(path, time.Now().UnixNano()) }

// blankTime is the mtime of a file that has not been written since Blank.
const blankTime = int64(time.Second)

// Blank is Revive for a file that is about to be either written or deleted.
func (st *Store) Blank(path string) error { return st.empty(path, blankTime) }

// IsBlank reports whether nothing has opened a file for writing since Blank.
func (st *Store) IsBlank(path string) bool {
	if !st.IsFile(path) || st.Slots[path].Deleted {
		return false
	}
	info, err := os.Lstat(st.copyOf(st.Slots[path]))
	return err == nil && info.Size() == 0 && info.ModTime().UnixNano() == blankTime
}

func (st *Store) empty(path string, modified int64) error {
	return st.change(path, func(s *slot) error {
		if s.Deleted, s.Link, st.modified = false, "", s.Deleted; s.Form != asFile {
			return nil
		}
		info, err := os.Lstat(st.copyOf(s))
		if err != nil {
			return err
		}
		return overwrite(st.copyOf(s), version{Node: Node{Modified: modified}, Perm: uint32(info.Mode().Perm()) | 0o600})
	})
}

// AdoptWritten takes in a file that was written through the cover of a deleted one.
func (st *Store) AdoptWritten(path string) (adopted bool, err error) {
	if !st.IsDeleted(path) || !st.IsFile(path) || unix.Access(st.writtenFor(st.Slots[path]), unix.F_OK) != nil {
		return false, nil
	}
	return true, st.change(path, st.adoptWritten)
}

func (st *Store) writtenFor(s *slot) string { return st.treeDir(s.Tree) + "/" + s.Copy + deletedSuffix }

// adoptWritten gives that very file a name among the copies, so that no write to it is lost.
func (st *Store) adoptWritten(s *slot) error {
	if s.Form != asFile || !s.Deleted || s.Link != "" {
		return nil
	}
	file, err := nofollow.Open(st.writtenFor(s), unix.O_PATH, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return remove(st.writtenFor(s))
	}
	name := randomName()
	if err := unix.Linkat(unix.AT_FDCWD, byDescriptor(file), unix.AT_FDCWD, st.dir+"/copies/"+name, unix.AT_SYMLINK_FOLLOW); err != nil {
		return err
	}
	s.Copy, s.Deleted, st.modified = name, false, true
	return nil
}

// RemoveWorkTree removes a directory from the host, with the slots in it. The caller has
// made sure that it holds only paths that sessions have deleted.
func (st *Store) RemoveWorkTree(dir string, remnants []string) error {
	return st.transact(func() error {
		for _, path := range remnants {
			removeOne := removeDir
			if st.Has(path) {
				removeOne = remove
			}
			if err := removeOne(path); err != nil {
				return err
			}
			delete(st.Slots, path)
			st.modified = true
		}
		return removeDir(dir)
	})
}

// MoveWorkTree renames a directory on the host, with the slots in it, and tells git in record.
func (st *Store) MoveWorkTree(from, to, record string) error {
	return st.transact(func() error {
		err := nofollow.ByName(from, func(from string) error {
			return nofollow.ByName(to, func(to string) error {
				return unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE)
			})
		})
		if err != nil {
			return err
		}
		for path, s := range maps.Clone(st.Slots) {
			if rest, moved := strings.CutPrefix(path, from+"/"); moved {
				delete(st.Slots, path)
				s.Path, st.modified = to+"/"+rest, true
				st.Slots[s.Path] = s
			}
		}
		old, err := read(record)
		if err != nil || old.Kind != File {
			return err
		}
		moved := old
		moved.Data, moved.Modified = []byte(to+"/.git\n"), 0
		return st.writeInPlace(record, old, moved, "")
	})
}
