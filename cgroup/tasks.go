package cgroup

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// Kernels count a refused fork in one of two places. Older ones, and newer ones
// mounted with pids_localevents, count it in the cgroup of the process that forked,
// whichever limit refused it. Newer ones, which have pids.events.local, count it in
// the cgroup whose limit was reached, and do not tell whose fork it was.

// sharedRefusals holds pids.events.local open for each cgroup above the sessions,
// because all of them are read at every session's start and exit.
type sharedRefusals []int

func openSharedRefusals(sessions string) (files sharedRefusals) {
	for dir := sessions; isCgroup2(dir); dir = filepath.Dir(dir) {
		if fd, err := unix.Open(dir+"/pids.events.local", unix.O_RDONLY|unix.O_CLOEXEC, 0); err == nil {
			files = append(files, fd)
		}
	}
	return files
}

// count returns how many forks the limits above the sessions have refused so far.
func (files sharedRefusals) count() (total int64) {
	var buf [64]byte
	for _, fd := range files {
		if size, err := unix.Pread(fd, buf[:], 0); err == nil {
			if n := counter(strings.Fields(string(buf[:size])), "max"); n != nil {
				total += *n
			}
		}
	}
	return total
}

func (files sharedRefusals) close() {
	for _, fd := range files {
		_ = unix.Close(fd)
	}
}

// taskLimitReached reports whether a task limit that binds the group refused a
// fork, and whether that was the group's own limit.
func (g *Group) taskLimitReached() (reached, own bool) {
	if n := counter(words(g.dir, "pids.events"), "max"); n == nil || *n == 0 {
		return g.tree.refusals.count() > g.refusalsBefore, false
	}
	peak, known := number(g.dir, "pids.peak")
	return true, g.limits.Pids > 0 && (!known || peak >= g.limits.Pids)
}
