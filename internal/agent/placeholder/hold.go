package placeholder

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/project"
)

// settleTime lets an editor or git finish replacing a file before a placeholder
// takes its name.
const settleTime = 100 * time.Millisecond

const changes = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_CLOSE_WRITE

// A Hold is one user of some placeholders.
type Hold struct {
	keeper Keeper
	places []Place
	events *os.File
	// due says that a review has been scheduled.
	due atomic.Bool

	mu      sync.Mutex
	records []*os.File // nil once released
}

// Hold makes sure that something is at each place until Release. One that the
// user removes comes back, and what the user writes there becomes visible to git.
func (k Keeper) Hold(places []Place) (*Hold, error) {
	for _, place := range places {
		if _, err := os.Stat(place.Path); err != nil && exists(place.Path) && !k.isLinked(place.Path) && !k.isStray(place.Path) {
			if _, err := os.Readlink(place.Path); err == nil {
				return nil, fmt.Errorf("%q is a symlink that leads nowhere, so a session could supply what the agent loads from it; remove it, or create its target", place.Path)
			}
		}
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch the agent's settings: %w. Raise the sysctl fs.inotify.max_user_instances", err)
	}
	h := &Hold{keeper: k, places: places, events: os.NewFile(uintptr(fd), "inotify"), records: []*os.File{}}
	if err := h.review(); err != nil {
		h.Release()
		return nil, fmt.Errorf("keep sessions from creating the agent's settings: %w", err)
	}
	go h.follow()
	return h, nil
}

func (h *Hold) follow() {
	for buffer := make([]byte, 64<<10); ; {
		n, err := h.events.Read(buffer)
		if err != nil {
			return
		}
		if h.isUrgent(buffer[:n]) {
			_ = h.each(h.hasten)
		}
		if h.due.CompareAndSwap(false, true) {
			time.AfterFunc(settleTime, func() {
				h.due.Store(false)
				_ = h.review() // if a session takes a name that was not put back, that is reported
			})
		}
	}
}

// review brings every place up to date.
func (h *Hold) review() error {
	return h.each(func(place Place, file *os.File) error {
		h.watch(filepath.Dir(place.Path), changes)
		err := h.keeper.update(place, file, place.findExclusion(h.watch))
		if place.Dir {
			h.watch(place.Path, changes)
		} else {
			h.watch(filepath.Dir(h.keeper.target(place.Path)), unix.IN_CLOSE_WRITE|unix.IN_MOVED_TO)
		}
		return err
	})
}

// isUrgent reports whether some events may be about a new repository, or a write to a
// placeholder. A `git add` can follow either within milliseconds.
func (h *Hold) isUrgent(events []byte) bool {
	has := func(name string) bool { return bytes.Contains(events, []byte("\x00"+name+"\x00")) }
	return has(".git") || has("HEAD") || slices.ContainsFunc(h.places, func(p Place) bool { return has(filepath.Base(p.Path)) })
}

// hasten does the part of a review that need not wait for things to settle.
func (h *Hold) hasten(place Place, file *os.File) error {
	r, err := load(file)
	switch k := h.keeper; {
	case r == nil:
		return err
	case k.isLinked(place.Path) && k.moveWritten(place.Path) == nil:
		return k.disown(r, file)
	default:
		return k.list(r, file, place.findExclusion(h.watch))
	}
}

// each calls work with each place and its record, while nobody else works on that place.
func (h *Hold) each(work func(Place, *os.File) error) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.records == nil {
		return nil
	}
	for i, place := range h.places {
		err := h.keeper.locked(project.Hash(place.Path), func() error {
			if i == len(h.records) {
				file, err := os.OpenFile(h.keeper.recordOf(place.Path), os.O_RDWR|os.O_CREATE, 0o600)
				if err != nil {
					return err
				}
				h.records = append(h.records, file)
				_ = unix.Flock(int(file.Fd()), unix.LOCK_SH) // a sweep has it alone only within locked
			}
			return work(place, h.records[i])
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *Hold) watch(dir string, mask uint32) {
	raw, _ := h.events.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		_, _ = unix.InotifyAddWatch(int(fd), dir, mask|unix.IN_MASK_ADD|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	})
}

// Release clears away the placeholders that have no other user.
func (h *Hold) Release() {
	_ = h.events.Close()
	h.mu.Lock()
	for _, file := range h.records {
		filelock.Release(file)
	}
	held := h.places[:len(h.records)]
	h.records = nil
	h.mu.Unlock()
	for _, place := range held {
		h.keeper.sweep(project.Hash(place.Path))
	}
}
