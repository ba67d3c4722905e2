package recorder

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/project/history"
	"opencode-pty-supervisor/internal/workspace/watch"
)

// maxDirty bounds the paths that are remembered. Beyond it, looking at all costs no more.
const maxDirty = 50_000

// remoteFileSystems can change without an event.
var remoteFileSystems = []int64{
	unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.FUSE_SUPER_MAGIC,
	unix.V9FS_MAGIC, unix.CEPH_SUPER_MAGIC, unix.AFS_SUPER_MAGIC, unix.AFS_FS_MAGIC, unix.OCFS2_SUPER_MAGIC,
}

// changes are what the next checkpoint has to look at.
type changes struct {
	// dirty is true for a path that had an event.
	dirty      map[string]bool
	full, held bool
	// first and last are when the events came.
	first, last time.Time
}

func (c *changes) any() bool { return c.full || c.held || len(c.dirty) > 0 }

func (c *changes) add(path string) {
	if c.dirty == nil {
		c.dirty = map[string]bool{}
	}
	if path == "" || len(c.dirty) >= maxDirty {
		c.full = true
	} else {
		c.dirty[path] = true
	}
}

// report is called for each event, under a lock that all projects share.
func (r *recorder) report(path string, _ bool) {
	if !history.IsTransient(path, r.project, *r.gitDir.Load()) {
		r.note(func(c *changes) { c.add(path) })
	}
}

func (r *recorder) note(change func(*changes)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.changes)
	if r.last = time.Now(); r.first.IsZero() {
		r.first = r.last
		r.scheduleQuiet()
	}
}

// flush returns once all that has happened is among the changes.
func (r *recorder) flush() {
	if r.dirs != nil {
		r.dirs.Flush()
	}
}

// watch is given each directory before it is listed, and each linked file. One that gives no events is looked at in
// every checkpoint instead, with all that is beneath it. It needs the turn.
func (r *recorder) watch(path string, device uint64, isDir bool) {
	add := (*watch.Dirs).AddFile
	if isDir {
		add = (*watch.Dirs).Add
	}
	if r.dirs != nil && !r.isRemote(path, device) && r.dirs.HasRoom() && add(r.dirs, path, watch.Writes) == nil {
		return
	}
	if r.polled[path] = false; len(r.polled) > maxDirty {
		r.polled = map[string]bool{r.project: false, *r.gitDir.Load(): false}
	}
}

func (r *recorder) isRemote(dir string, device uint64) bool {
	is, known := r.remote[device]
	if !known {
		var stat unix.Statfs_t
		is = unix.Statfs(dir, &stat) == nil && slices.Contains(remoteFileSystems, int64(uint32(stat.Type)))
		r.remote[device] = is
	}
	return is
}
