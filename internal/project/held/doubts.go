package held

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// A warning is shown once, and perhaps only to a model. These records last until the user vouches
// for the path, so that opty never starts an agent on settings that a session wrote.

func (o Options) doubtFile(root string) string { return o.dir() + "/doubted/" + hashOf(root) }

func (o Options) vouchFile(root string) string { return o.dir() + "/vouched/" + hashOf(root) }

// Doubt records that a session may have written the host's version of a protected path.
func (o Options) Doubt(root string) error { return o.record(o.doubtFile(root), root) }

// Vouch records that a path, as it is now, holds nothing that a session wrote unseen.
func (o Options) Vouch(root string) error {
	return cmp.Or(o.record(o.vouchFile(root), root), remove(o.doubtFile(root)))
}

// Forgive drops the doubt about a path that has gone.
func (o Options) Forgive(root string) { _ = os.Remove(o.doubtFile(root)) }

func (o Options) record(file, root string) error {
	return cmp.Or(o.State.Make(filepath.Dir(file)), o.State.CheckVersion(o.dir(), formatVersion), os.WriteFile(file, []byte(inodeOf(root)), 0o600))
}

// IsDoubted reports whether Doubt has been called for a path since Vouch.
func (o Options) IsDoubted(root string) bool { return unix.Access(o.doubtFile(root), unix.F_OK) == nil }

// WasVouched reports whether Vouch has ever been called for a path.
func (o Options) WasVouched(root string) bool { return !changedAt(o.vouchFile(root)).IsZero() }

// ChangedUnwatched is about a path that nothing guards between an agent's runs. It reports whether
// the path has changed since Vouch, at a time when sessions could write it.
func (o Options) ChangedUnwatched(root string) bool {
	var exposed time.Time
	for dir := root; dir != "/"; dir = filepath.Dir(dir) {
		if at := changedAt(o.State.Exposure(dir)); !at.IsZero() && (exposed.IsZero() || at.Before(exposed)) {
			exposed = at
		}
	}
	var vouched time.Time
	// A directory that was renamed into place has old files, but another inode.
	if string(Read(o.vouchFile(root))) == inodeOf(root) {
		vouched = changedAt(o.vouchFile(root))
	}
	changed := false
	_ = filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		at := changedAt(path)
		changed = changed || err != nil || at.After(vouched) && !at.Before(exposed)
		return nil
	})
	return changed && !exposed.IsZero()
}

func inodeOf(path string) string {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)
	return fmt.Sprintln(stat.Ino)
}

// changedAt returns the ctime, which no session can set, or the zero time.
func changedAt(path string) time.Time {
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil {
		return time.Time{}
	}
	return time.Unix(stat.Ctim.Unix())
}
