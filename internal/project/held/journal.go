package held

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"io/fs"
	"os"

	"opencode-pty-supervisor/internal/nofollow"

	"golang.org/x/sys/unix"
)

// lockMark is the content of the locks that we take from git.
const lockMark = "# opty is changing this config\n"

// A journalEntry is a write in place, which a crash could leave half done. It is part of the stored format.
type journalEntry struct {
	Path     string
	Old, New []byte
	Perm     uint32
	// Lock is git's lock for the file, if we hold that. An entry may have nothing else.
	Lock string
}

// writeInPlace changes a file of the host's. A rename would drop the guards that are mounted on it.
func (st *Store) writeInPlace(path string, old, v version, lock string) error {
	err := cmp.Or(st.writeJournal(journalEntry{path, old.Data, v.Data, v.Perm, lock}), flush(st.dir+"/journal"))
	if err != nil {
		return err
	}
	if err = overwrite(path, v); err != nil {
		_ = overwrite(path, old) // which needs no more space than the file had
	}
	if err = errors.Join(err, flush(path)); lock != "" {
		return err // the journal goes after the lock
	}
	return errors.Join(err, os.Remove(st.dir+"/journal"))
}

func (st *Store) writeJournal(entry journalEntry) error {
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(entry); err != nil {
		return err
	}
	return replace(st.dir+"/journal", textFile(data.Bytes()))
}

// takeLock takes one of git's on the host. The journal names it for as long as it exists, since
// a lock that a crash has left would stop the user's git.
func (st *Store) takeLock(lock string) (release func(), err error) {
	if _, err := os.Lstat(lock); err == nil { // a journal for each try would make the store out of date again
		return nil, fs.ErrExist
	}
	if err := st.writeJournal(journalEntry{Lock: lock}); err != nil {
		return nil, err
	}
	// A symlink has its mark from its first moment. Some file systems have none.
	if err = create(lock, symlink(lockMark)); err != nil && !errors.Is(err, fs.ErrExist) {
		err = create(lock, textFile([]byte(lockMark)))
	}
	if err != nil {
		return nil, errors.Join(err, os.Remove(st.dir+"/journal"))
	}
	return func() { _, _ = nofollow.ByName(lock, unix.Unlink), os.Remove(st.dir+"/journal") }, nil
}

func flush(path string) error {
	file, err := nofollow.Open(path, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// finishJournal completes a write that was interrupted, unless the user has changed the file since.
func (st *Store) finishJournal() error {
	data, err := os.ReadFile(st.dir + "/journal")
	if err != nil {
		return nil
	}
	var entry journalEntry
	if gob.NewDecoder(bytes.NewReader(data)).Decode(&entry) == nil { // otherwise the write never began
		if now, _ := read(entry.Path); now.Kind == File && entry.couldLeave(now.Data) {
			now.Data, now.Perm, now.Modified = entry.New, entry.Perm, 0
			if err := overwrite(entry.Path, now); err != nil {
				return err
			}
		}
		if lock, _ := read(entry.Lock); string(lock.Data) == lockMark {
			_ = remove(entry.Lock)
		}
	}
	return os.Remove(st.dir + "/journal")
}

// couldLeave reports whether each byte is the old one, the new one or padding.
func (e journalEntry) couldLeave(data []byte) bool {
	for i, b := range data {
		isOld, isNew := i < len(e.Old) && b == e.Old[i], i < len(e.New) && b == e.New[i]
		if !isOld && !isNew && (b != '\n' || i < len(e.New) || i >= len(e.Old)) {
			return false
		}
	}
	return len(data) >= min(len(e.Old), len(e.New))
}
