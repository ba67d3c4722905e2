package project

import (
	"errors"
	"os"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/pathname"
)

// A mount leaves an empty file or directory in the private home. A later session without that
// mount would take it for the host's, and silently read nothing. So each has a record with its
// path in points/, on which its sessions hold a shared lock. Whoever can lock it alone removes both.

// A Claim is a session's hold on its mount points.
type Claim struct {
	storage *Storage
	records []*os.File
	// Changed says that sandboxes which were built earlier may have lost a mount.
	Changed bool
	// Lingering are the points that this session lacks, and that one which runs still needs.
	Lingering []string
}

// Claim takes hold of some mount points, relative to the home, and removes those of earlier
// sessions. Tools' own directories, whose names begin with a dot, are left alone. Only one call
// may run at a time.
func (s *Storage) Claim(points []string) *Claim {
	c := &Claim{storage: s}
	if s.kept == "" {
		return c
	}
	points = slices.DeleteFunc(slices.Clone(points), func(point string) bool { return point[0] == '.' })
	if s.points == nil {
		s.points = s.recordedPoints()
	}
	for _, point := range points {
		record, isNew := s.lockPoint(point)
		c.records, c.Changed, s.points[point] = append(c.records, record), c.Changed || isNew, true
	}
	recorded := sync.OnceValue(s.recordedPoints) // those of other supervisors too
	for point := range s.points {
		overlaps := func(own string) bool { return pathname.Within(own, point) || pathname.Within(point, own) }
		if slices.ContainsFunc(points, overlaps) {
			continue
		}
		if s.removePoint(point, recorded) {
			delete(s.points, point)
		} else {
			c.Lingering = append(c.Lingering, point)
		}
	}
	return c
}

// Release accepts a nil claim.
func (c *Claim) Release() {
	for i := 0; c != nil && i < len(c.records); i++ {
		filelock.Release(c.records[i])
	}
}

// BeginBuild keeps the points from being removed until end is called, even after Release. It reports
// false if one is gone already. A spare that made it again would leave it without a record.
func (c *Claim) BeginBuild() (end func(), ok bool) {
	c.storage.building.RLock()
	isGone := func(record *os.File) bool { return record != nil && unix.Access(record.Name(), unix.F_OK) != nil }
	return c.storage.building.RUnlock, !slices.ContainsFunc(c.records, isGone)
}

func (s *Storage) pointRecord(point string) string { return s.kept + "/points/" + Hash(point) }

func (s *Storage) recordedPoints() map[string]bool {
	points := map[string]bool{}
	entries, _ := os.ReadDir(s.kept + "/points")
	for _, entry := range entries {
		if point, _ := os.ReadFile(s.kept + "/points/" + entry.Name()); len(point) > 0 {
			points[string(point)] = true
		}
	}
	return points
}

// lockPoint returns nil if there can be no record. The point then merely stays.
func (s *Storage) lockPoint(point string) (record *os.File, isNew bool) {
	for name := s.pointRecord(point); ; filelock.Release(record) {
		var err error
		if record, err = os.Open(name); errors.Is(err, os.ErrNotExist) {
			if isNew = true; s.state.Make(path.Dir(name)) == nil && createOnce(name, point) == nil {
				continue
			}
		}
		if err != nil || unix.Flock(int(record.Fd()), unix.LOCK_SH) != nil || filelock.IsAt(record, name) {
			return record, isNew
		}
	}
}

// removePoint reports false if a session has it in use.
func (s *Storage) removePoint(point string, recorded func() map[string]bool) bool {
	record, err := os.Open(s.pointRecord(point))
	if err != nil {
		return true
	}
	defer filelock.Release(record)
	if unix.Flock(int(record.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return false
	}
	s.building.Lock()
	defer s.building.Unlock()
	delete(recorded(), point)
	for name := point; name != "." && !leadsToAny(name, recorded()) && removeEmpty(s.Home+"/"+name); {
		name = path.Dir(name)
	}
	_ = os.Remove(record.Name())
	return true
}

// leadsToAny reports whether name is one of the points, or a directory on the way to one. Such a
// directory is needed even while it is empty, since a session makes its point after its claim.
func leadsToAny(name string, points map[string]bool) bool {
	for point := range points {
		if pathname.Within(point, name) {
			return true
		}
	}
	return false
}

// removeEmpty removes an empty file or directory, and reports whether the name is gone.
func removeEmpty(file string) bool {
	err := nofollow.At(file, func(parent int, base string) error {
		var stat unix.Stat_t
		if unix.Fstatat(parent, base, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Size == 0 {
			return unix.Unlinkat(parent, base, 0)
		}
		return unix.Unlinkat(parent, base, unix.AT_REMOVEDIR)
	})
	return err == nil || errors.Is(err, os.ErrNotExist)
}
