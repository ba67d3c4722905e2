// Package watch notices when the host replaces a path, which makes the kernel drop the
// mounts that sandboxes have on it (Set), and what changes in whole directories (Dirs).
package watch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	nameEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	// Not IN_MODIFY, which would wake us for every write to a log in the project.
	setEvents = nameEvents | unix.IN_CLOSE_WRITE
)

// A Watcher serves any number of sets with one inotify instance, since a user may
// have only 128 of those. It only hands events out. Each set calls its handler on a
// goroutine of its own, so a handler that is stuck delays no other set.
type Watcher struct {
	file *os.File
	raw  syscall.RawConn

	// mu also guards the sets. It is never held across a path lookup or a handler.
	mu     sync.Mutex
	buffer []byte
	dirs   map[int]directory // by watch descriptor
	whole  map[int]map[*Dirs]subscription
	// adding counts the calls of Add that are under way. The kernel may have just
	// given one of them a descriptor from unused, so those are removed afterwards.
	adding int
	unused map[int]bool
}

// A directory holds, for each watched name in it, the path by which each set knows it.
type directory map[string]map[*Set]string

// New starts a watcher.
func New() (*Watcher, error) { return NewPaced(0) }

// NewPaced starts one that pauses after each batch of events. A flush gets them at once.
func NewPaced(pause time.Duration) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch protected files: %w. Raise the sysctl fs.inotify.max_user_instances", err)
	}
	w := &Watcher{file: os.NewFile(uintptr(fd), "inotify"), buffer: make([]byte, 16<<10), dirs: map[int]directory{}, whole: map[int]map[*Dirs]subscription{}, unused: map[int]bool{}}
	w.raw, _ = w.file.SyscallConn()
	go func() {
		_ = w.raw.Read(func(uintptr) bool {
			w.mu.Lock()
			w.dispatch()
			w.mu.Unlock()
			time.Sleep(pause)
			return false
		})
	}()
	return w, nil
}

// Close stops the watcher.
func (w *Watcher) Close() { _ = w.file.Close() }

// watchDirs returns the watch descriptors of the paths' directories. It passes over
// one that is missing or unreadable.
func (w *Watcher) watchDirs(paths []string) (map[string]int, error) {
	watched := map[string]int{}
	for _, path := range paths {
		dir := filepath.Dir(path)
		if _, known := watched[dir]; known {
			continue
		}
		wd, err := w.watchDir(dir, setEvents|unix.IN_ONLYDIR)
		if err != nil {
			return watched, err
		}
		if wd >= 0 {
			watched[dir] = wd
		}
	}
	return watched, nil
}

// watchDir returns -1 for a directory that is missing or unreadable.
func (w *Watcher) watchDir(dir string, events uint32) (wd int, err error) {
	wd = -1
	_ = w.raw.Control(func(fd uintptr) {
		wd, err = unix.InotifyAddWatch(int(fd), dir, events|unix.IN_MASK_ADD|unix.IN_DONT_FOLLOW)
	})
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM) {
		return -1, fmt.Errorf("watch %q: %w", dir, errLimit)
	}
	return wd, nil
}

func (w *Watcher) beginAdding() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.adding++
}

// The methods below need the lock.

func (w *Watcher) subscribe(s *Set, wd int, path string) {
	base := filepath.Base(path)
	if w.dirs[wd] == nil {
		w.dirs[wd] = directory{}
	}
	if w.dirs[wd][base] == nil {
		w.dirs[wd][base] = map[*Set]string{}
	}
	w.dirs[wd][base][s] = path
}

func (w *Watcher) unsubscribe(s *Set, wd int, path string) {
	base := filepath.Base(path)
	if delete(w.dirs[wd][base], s); len(w.dirs[wd][base]) == 0 {
		delete(w.dirs[wd], base)
	}
	if len(w.dirs[wd]) == 0 {
		delete(w.dirs, wd)
		w.unused[wd] = true
	}
}

func (w *Watcher) endAdding() {
	w.adding--
	w.removeUnused()
}

func (w *Watcher) removeUnused() {
	if w.adding > 0 {
		return
	}
	for wd := range w.unused {
		if w.dirs[wd] == nil && w.whole[wd] == nil {
			_ = w.raw.Control(func(fd uintptr) { _, _ = unix.InotifyRmWatch(int(fd), uint32(wd)) })
		}
	}
	clear(w.unused)
}

// dispatch gives the sets every event that the kernel has queued.
func (w *Watcher) dispatch() {
	for {
		size := 0
		_ = w.raw.Control(func(fd uintptr) { size, _ = unix.Read(int(fd), w.buffer) })
		if size <= 0 {
			return
		}
		for b := w.buffer[:size]; len(b) > 0; {
			wd, mask := int(int32(binary.NativeEndian.Uint32(b))), binary.NativeEndian.Uint32(b[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(b[12:])
			name := unix.ByteSliceToString(b[unix.SizeofInotifyEvent:end])
			for set, path := range w.dirs[wd][name] {
				set.record(path, mask)
			}
			w.tellDirs(wd, mask, name)
			if mask&unix.IN_Q_OVERFLOW != 0 {
				w.assumeAllReplaced()
			}
			b = b[end:]
		}
	}
}

func (w *Watcher) assumeAllReplaced() {
	for _, dir := range w.dirs {
		for _, sets := range dir {
			for set, path := range sets {
				set.record(path, unix.IN_CREATE)
			}
		}
	}
}
