package watch

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A user has only so many watches, for all programs. This file keeps those that opty can do
// without from costing a guard its own, or an editor.

// yieldPatience covers the removal of watches, which waits for the calls of Add that are under way.
const yieldPatience = 100 * time.Millisecond

var errLimit = errors.New("the limit is reached. Raise the sysctl fs.inotify.max_user_watches")

// optional has the optional sets of all watchers, each with its callback.
var optional struct {
	sync.Mutex
	sets    map[*Dirs]func()
	yielded time.Time
}

// NewOptionalDirs returns a set that is closed if another kind of set finds no watch left. Then
// yielded is called, which must not wait.
func (w *Watcher) NewOptionalDirs(report func(path string, isDir bool), yielded func()) *Dirs {
	d := w.NewDirs(report)
	d.optional = true
	optional.Lock()
	defer optional.Unlock()
	if optional.sets == nil {
		optional.sets = map[*Dirs]func(){}
	}
	optional.sets[d] = yielded
	return d
}

// HasRoom reports whether all the watcher's sets of directories take less than a quarter of the user's watches.
func (d *Dirs) HasRoom() bool {
	limit := userLimit()
	d.watcher.mu.Lock()
	defer d.watcher.mu.Unlock()
	return len(d.watcher.whole) < limit/4
}

// userLimit is the lower of the system's and the user namespace's.
var userLimit = sync.OnceValue(func() int {
	limit := 1 << 30
	for _, file := range []string{"/proc/sys/fs/inotify/max_user_watches", "/proc/sys/user/max_inotify_watches"} {
		text, _ := os.ReadFile(file)
		if n, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			limit = min(limit, n)
		}
	}
	return limit
})

// insist calls add again once the optional sets have given up their watches.
func insist(add func() error) error {
	err := add()
	for errors.Is(err, errLimit) && time.Since(yield()) < yieldPatience {
		time.Sleep(time.Millisecond)
		err = add()
	}
	return err
}

// yield returns when a set last did so.
func yield() time.Time {
	optional.Lock()
	defer optional.Unlock()
	for d, yielded := range optional.sets {
		d.close()
		yielded()
		optional.yielded = time.Now()
	}
	clear(optional.sets)
	return optional.yielded
}
