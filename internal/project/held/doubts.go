package held

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"opencode-pty-supervisor/internal/project"

	"golang.org/x/sys/unix"
)

// A warning is shown once, and perhaps only to a model. These records last until the user vouches
// for the path, so that opty never starts an agent on settings that a session wrote.

// doubtFiles go by the path and by the file, so that neither a copy nor a rename ends the doubt.
func (o Options) doubtFiles(root string) (byPath, byFile string) {
	return o.dir() + "/doubted/" + project.Hash(root), o.dir() + "/doubted/" + project.Hash(identityOf(root))
}

func (o Options) vouchFile(root string) string { return o.dir() + "/vouched/" + project.Hash(root) }

// Doubt records that a session may have written the host's version of a protected path.
func (o Options) Doubt(root string) error {
	byPath, byFile := o.doubtFiles(root)
	return cmp.Or(o.record(byPath, root), o.record(byFile, root))
}

// IsDoubted reports whether Doubt has been called for a path since Vouch.
func (o Options) IsDoubted(root string) bool {
	byPath, byFile := o.doubtFiles(root)
	return !changedAt(byPath).IsZero() || !changedAt(byFile).IsZero()
}

// Forgive drops the doubt about a path that has gone, or holds nothing.
func (o Options) Forgive(root string) {
	byPath, byFile := o.doubtFiles(root)
	_, _ = os.Remove(byPath), os.Remove(byFile)
}

// Vouch records that a path, as it is now, holds nothing that a session wrote unseen.
func (o Options) Vouch(root string) error {
	o.Forgive(root)
	return o.record(o.vouchFile(root), root)
}

// WasVouched reports whether Vouch has ever been called for a path.
func (o Options) WasVouched(root string) bool { return !changedAt(o.vouchFile(root)).IsZero() }

func (o Options) record(file, root string) error {
	return cmp.Or(o.State.Make(filepath.Dir(file)), o.State.CheckVersion(o.dir(), formatVersion), os.WriteFile(file, []byte(identityOf(root)), 0o600))
}

// ChangedUnwatched reports whether a path has changed since Vouch, at a time when the sessions of
// a tree further up could write it. For them it lies below the top, where nothing guards it.
func (o Options) ChangedUnwatched(root string) (changed bool) {
	var vouched time.Time
	// A directory that was renamed into place has old files, but another identity.
	if string(Read(o.vouchFile(root))) == identityOf(root) {
		vouched = changedAt(o.vouchFile(root))
	}
	for tree := filepath.Dir(filepath.Dir(root)); tree != "/"; tree = filepath.Dir(tree) {
		first := changedAt(o.State.Exposure(tree))
		if first.IsZero() {
			continue
		}
		last := o.Shelf(tree, "").lastUse()
		_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
			// A later chmod or rename moves the ctime of a file that a session made, but not its birth.
			at, born := changedAt(path), bornAt(path)
			changed = changed || err != nil || at.After(vouched) && !at.Before(first) && !born.After(last)
			return nil
		})
	}
	return changed
}

// lastUse returns a time after which the project has had no session. Without a record, that is now.
func (s *Shelf) lastUse() time.Time {
	if markers, err := os.ReadDir(s.common + "/running"); err != nil || len(markers) > 0 {
		return time.Now()
	}
	return changedAt(s.common + "/running")
}

// identityOf leaves out the device, whose number can change at a boot.
func identityOf(path string) string {
	stat := statx(path)
	return fmt.Sprintln(stat.Ino, stat.Btime.Sec, stat.Btime.Nsec)
}

// changedAt returns the ctime, which no session can set, or the zero time.
func changedAt(path string) time.Time { return timeOf(statx(path).Ctime) }

// bornAt returns the zero time on a file system that does not tell.
func bornAt(path string) time.Time { return timeOf(statx(path).Btime) }

func timeOf(t unix.StatxTimestamp) time.Time {
	if t.Sec == 0 {
		return time.Time{}
	}
	return time.Unix(t.Sec, int64(t.Nsec))
}

func statx(path string) (stat unix.Statx_t) {
	_ = unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_CTIME|unix.STATX_BTIME, &stat)
	return stat
}
