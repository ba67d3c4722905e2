package placeholder

import (
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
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
	for i, place := range h.places {
		err := h.keeper.locked(place.key(), func() error {
			if i == len(h.records) {
				record, err := os.OpenFile(h.keeper.record(place), os.O_RDWR|os.O_CREATE, 0o600)
				if err != nil {
					return err
				}
				h.records = append(h.records, record)
				_ = unix.Flock(int(record.Fd()), unix.LOCK_SH) // a sweep has it alone only within locked
			}
			h.watch(filepath.Dir(place.Path))
			defer h.watch(place.Path)
			return h.keeper.update(place, h.records[i])
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *Hold) watch(dir string) {
	raw, _ := h.events.SyscallConn()
	_ = raw.Control(func(fd uintptr) {
		_, _ = unix.InotifyAddWatch(int(fd), dir, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE|unix.IN_CLOSE_WRITE|unix.IN_ONLYDIR|unix.IN_DONT_FOLLOW)
	})
}

// update keeps the record's meaning: it is empty unless what is there is ours.
func (k Keeper) update(place Place, record *os.File) error {
	if _, err := os.Lstat(place.Path); err == nil {
		if info, err := record.Stat(); err != nil || info.Size() == 0 || place.isInert() {
			return err
		}
		_ = k.setExcluded(place, false)
		return record.Truncate(0)
	}
	if _, err := record.WriteAt([]byte(place.Path+"\x00"+place.Exclude+"\x00"+place.WorkTree), 0); err != nil {
		return err
	}
	_ = k.setExcluded(place, true) // showing in git status is better than no protection
	err := place.create()
	if err == nil {
		return nil
	}
	_, _ = k.setExcluded(place, false), record.Truncate(0)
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
		filelock.Release(record)
	}
	held := h.places[:len(h.records)]
	h.records = nil
	h.mu.Unlock()
	for _, place := range held {
		h.keeper.sweep(place.key())
	}
}

// Sweep clears away the placeholders that nobody holds, and keeps those that were edited.
func (k Keeper) Sweep() {
	entries, _ := os.ReadDir(string(k))
	for _, entry := range entries {
		k.sweep(entry.Name())
	}
}

func (k Keeper) sweep(key string) {
	_ = k.locked(key, func() error {
		record, err := os.Open(filepath.Join(string(k), key))
		if err != nil {
			return err
		}
		defer filelock.Release(record)
		if err := unix.Flock(int(record.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
			return err
		}
		data, _ := readRegular(record)
		if fields := strings.Split(string(data), "\x00"); len(fields) == 3 {
			place := Place{Path: fields[0], Exclude: fields[1], WorkTree: fields[2]}
			if place.isInert() {
				if err := place.remove(); err != nil {
					return err // the record stays, for the next sweep
				}
			}
			_ = k.setExcluded(place, false)
		}
		return os.Remove(record.Name())
	})
}

func (k Keeper) setExcluded(place Place, excluded bool) error {
	return k.locked(place.Exclude, func() error { return place.setExcluded(excluded) })
}

// Has reports whether path is a placeholder that nobody has edited.
func (k Keeper) Has(path string) bool {
	if !slices.Contains(Names, filepath.Base(path)) {
		return false
	}
	place := Place{Path: path}
	info, err := os.Stat(k.record(place))
	return err == nil && info.Size() > 0 && place.isInert()
}

func (k Keeper) record(place Place) string { return filepath.Join(string(k), place.key()) }

// locked keeps out others who work on the same name, in any supervisor. Each name is
// one byte of a lock file, so a project on a dead mount holds up no other.
func (k Keeper) locked(name string, work func() error) error {
	if err := os.MkdirAll(string(k), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(string(k)+".lock", os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	lock := unix.Flock_t{Type: unix.F_WRLCK, Start: int64(hash.Sum64() >> 2), Len: 1}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.FcntlFlock(file.Fd(), unix.F_OFD_SETLKW, &lock)
	}
	if err != nil {
		return err
	}
	return work()
}
