package placeholder

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// settleTime lets an editor or git finish replacing a file before a placeholder
// takes its name.
const settleTime = 100 * time.Millisecond

// A Keeper is the directory of records, which a user's supervisors share.
type Keeper string

// A Hold is one user of some placeholders.
type Hold struct {
	keeper Keeper
	places []Place
	events *os.File

	mu      sync.Mutex
	records []*os.File // nil once released
}

// Hold makes sure that something is at each place until Release. One that the
// user removes comes back, and one that the user edits becomes visible to git.
func (k Keeper) Hold(places []Place) (*Hold, error) {
	for _, place := range places {
		if _, err := os.Stat(place.Path); err != nil {
			if _, err := os.Readlink(place.Path); err == nil {
				return nil, fmt.Errorf("%q is a symlink that leads nowhere, so a session could supply what OpenCode loads from it; remove it, or create its target", place.Path)
			}
		}
	}
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch OpenCode's files: %w. Raise the sysctl fs.inotify.max_user_instances", err)
	}
	h := &Hold{keeper: k, places: places, events: os.NewFile(uintptr(fd), "inotify"), records: []*os.File{}}
	if err := h.review(); err != nil {
		h.Release()
		return nil, fmt.Errorf("keep sessions from creating OpenCode's files: %w", err)
	}
	go h.follow()
	return h, nil
}

func (h *Hold) follow() {
	for buffer := make([]byte, 64<<10); ; {
		if _, err := h.events.Read(buffer); err != nil {
			return
		}
		time.Sleep(settleTime)
		_ = h.review() // if a session takes a name that was not put back, that is reported
	}
}

// review brings every place up to date.
func (h *Hold) review() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.records == nil {
		return nil
	}
	return h.keeper.locked(func() error {
		for i, place := range h.places {
			if i == len(h.records) {
				record, err := os.OpenFile(h.keeper.record(place), os.O_RDWR|os.O_CREATE, 0o600)
				if err != nil {
					return err
				}
				h.records = append(h.records, record)
				_ = unix.Flock(int(record.Fd()), unix.LOCK_SH) // nobody has it alone outside locked
			}
			h.watch(filepath.Dir(place.Path))
			if err := update(place, h.records[i]); err != nil {
				return err
			}
			h.watch(place.Path)
		}
		return nil
	})
}

func (h *Hold) watch(dir string) {
	raw, _ := h.events.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		_, _ = unix.InotifyAddWatch(int(fd), dir, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE|unix.IN_CLOSE_WRITE|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	})
}

// update keeps the record's meaning: it is empty unless what is there is ours.
func update(place Place, record *os.File) error {
	if _, err := os.Lstat(place.Path); err == nil {
		if info, err := record.Stat(); err != nil || info.Size() == 0 || place.isInert() {
			return err
		}
		_ = place.setExcluded(false)
		return record.Truncate(0)
	}
	if _, err := record.WriteAt([]byte(place.Path+"\x00"+place.Exclude+"\x00"+place.WorkTree), 0); err != nil {
		return err
	}
	_ = place.setExcluded(true) // showing in git status is better than no protection
	err := place.create()
	if err == nil {
		return nil
	}
	_, _ = place.setExcluded(false), record.Truncate(0)
	if errors.Is(err, fs.ErrExist) || errors.Is(err, unix.EROFS) {
		return nil // the name is taken, or nobody can take it
	}
	return err
}

// Release clears away the placeholders that have no other user.
func (h *Hold) Release() {
	_ = h.events.Close()
	h.mu.Lock()
	for _, record := range h.records {
		// By hand: a child that is being forked may have a copy of the descriptor.
		_, _ = unix.Flock(int(record.Fd()), unix.LOCK_UN), record.Close()
	}
	h.records = nil
	h.mu.Unlock()
	h.keeper.Sweep()
}

// Sweep clears away the placeholders that nobody holds, and keeps those that were edited.
func (k Keeper) Sweep() {
	if entries, _ := os.ReadDir(string(k)); len(entries) == 0 {
		return
	}
	_ = k.locked(func() error {
		entries, err := os.ReadDir(string(k))
		for _, entry := range entries {
			sweep(filepath.Join(string(k), entry.Name()))
		}
		return err
	})
}

func sweep(path string) {
	record, err := os.Open(path)
	if err != nil {
		return
	}
	defer record.Close()
	if unix.Flock(int(record.Fd()), unix.LOCK_EX|unix.LOCK_NB) != nil {
		return
	}
	data, _ := readRegular(record)
	if fields := strings.Split(string(data), "\x00"); len(fields) == 3 {
		place := Place{Path: fields[0], Exclude: fields[1], WorkTree: fields[2]}
		if place.isInert() && place.remove() != nil {
			return // for the next sweep
		}
		_ = place.setExcluded(false)
	}
	_ = os.Remove(path)
}

// Has reports whether path is a placeholder that nobody has edited.
func (k Keeper) Has(path string) bool {
	place := Place{Path: path}
	info, err := os.Stat(k.record(place))
	return err == nil && info.Size() > 0 && place.isInert()
}

func (k Keeper) record(place Place) string { return filepath.Join(string(k), place.key()) }

func (k Keeper) locked(work func() error) error {
	if err := os.MkdirAll(string(k), 0o700); err != nil {
		return err
	}
	dir, err := os.Open(string(k))
	if err != nil {
		return err
	}
	defer dir.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(dir.Fd()), unix.LOCK_EX)
	}
	if err != nil {
		return err
	}
	return work()
}
