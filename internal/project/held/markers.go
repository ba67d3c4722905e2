package held

import (
	"encoding/binary"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/nofollow"
)

// A Marker outlasts a supervisor that is killed, and tells the next one from when on
// sessions may have made changes that nobody has looked at. Its file holds that time, in
// nanoseconds as eight bytes, or 0 while no session runs.
type Marker struct {
	file  *os.File
	since int64
}

// NewMarker returns one that says 0.
func (s *Shelf) NewMarker() (*Marker, error) {
	file, err := despiteRemoval(func() (*os.File, error) {
		if err := s.State.Make(s.common + "/running"); err != nil {
			return nil, err
		}
		return nofollow.Open(s.common+"/running/"+randomName(), unix.O_RDWR|unix.O_CREAT|unix.O_EXCL, 0o600)
	})
	if err != nil {
		return nil, err
	}
	return &Marker{file: file}, unix.Flock(int(file.Fd()), unix.LOCK_EX)
}

// Set records a time.
func (m *Marker) Set(since int64) {
	if m.since != since {
		_, _ = m.file.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(since)), 0)
		m.since = since
	}
}

// Exists reports whether the marker is still in the state directory.
func (m *Marker) Exists() bool { return unix.Access(m.file.Name(), unix.F_OK) == nil }

// Close removes the marker.
func (m *Marker) Close() { _, _ = os.Remove(m.file.Name()), m.file.Close() }

// eachMarker says of each whether its supervisor lives.
func (s *Shelf) eachMarker(work func(path string, since int64, lives bool)) {
	entries, _ := os.ReadDir(s.common + "/running")
	for _, entry := range entries {
		file, err := os.Open(s.common + "/running/" + entry.Name())
		if err != nil {
			continue
		}
		var since [8]byte
		if n, _ := file.Read(since[:]); n > 0 || !isRecent(file) {
			lives := errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB), unix.EWOULDBLOCK)
			work(file.Name(), int64(binary.BigEndian.Uint64(since[:])), lives)
		}
		filelock.Release(file)
	}
}

// isRecent is about a marker that its supervisor may be about to lock.
func isRecent(file *os.File) bool {
	info, err := file.Stat()
	return err == nil && time.Since(info.ModTime()) < time.Second
}

// InUse reports whether sessions run, under any supervisor.
func (s *Shelf) InUse() (inUse bool) {
	s.eachMarker(func(_ string, since int64, lives bool) { inUse = inUse || lives && since != 0 })
	return inUse
}

// Abandoned returns the earliest time in the markers of dead supervisors, or 0. Call forget
// once what happened since then has been dealt with.
func (s *Shelf) Abandoned() (earliest int64, forget func()) {
	var dead []string
	s.eachMarker(func(path string, since int64, lives bool) {
		if !lives {
			dead = append(dead, path)
		}
		if !lives && since != 0 && (earliest == 0 || since < earliest) {
			earliest = since
		}
	})
	return earliest, func() {
		for _, path := range dead {
			_ = os.Remove(path)
		}
	}
}
