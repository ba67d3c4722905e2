package watch

import (
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// What a Dirs can ask to hear of in a directory.
const (
	// Arrivals are names that appear.
	Arrivals = unix.IN_CREATE | unix.IN_MOVED_TO
	// Changes are also names that go, changes of mode, and writes once their file is closed.
	Changes = nameEvents | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB
	// Writes are also each single write, and the end of the directory itself.
	Writes = Changes | unix.IN_MODIFY | unix.IN_DELETE_SELF | unix.IN_MOVE_SELF
)

// Dirs is a set of directories in which every name is of interest.
type Dirs struct {
	watcher  *Watcher
	report   func(path string, isDir bool)
	optional bool

	// watched is under the watcher's lock, and nil once closed.
	watched map[int]bool
}

// A subscription is one Dirs' interest in one directory.
type subscription struct {
	path   string
	events uint32
}

// NewDirs returns an empty set. Report is given the path of each event, or "" if events
// were lost. It is called under a lock that all projects share, so it must not wait.
func (w *Watcher) NewDirs(report func(path string, isDir bool)) *Dirs {
	return &Dirs{watcher: w, report: report, watched: map[int]bool{}}
}

// Add watches a directory, unless that is missing or unreadable.
func (d *Dirs) Add(dir string, events uint32) error { return d.AddFile(dir, events|unix.IN_ONLYDIR) }

// AddFile watches one file, whichever name that is changed by.
func (d *Dirs) AddFile(path string, events uint32) error {
	if d.optional {
		return d.add(path, events)
	}
	return insist(func() error { return d.add(path, events) })
}

func (d *Dirs) add(dir string, events uint32) error {
	w := d.watcher
	w.beginAdding()
	wd, err := w.watchDir(dir, events)

	w.mu.Lock()
	defer w.mu.Unlock()
	if wd >= 0 && d.watched == nil {
		w.unused[wd], err = true, os.ErrClosed
	} else if wd >= 0 {
		if w.whole[wd] == nil {
			w.whole[wd] = map[*Dirs]subscription{}
		}
		d.watched[wd], w.whole[wd][d] = true, subscription{dir, w.whole[wd][d].events | events}
	}
	w.endAdding()
	return err
}

// Flush returns once all that has happened has been reported.
func (d *Dirs) Flush() {
	d.watcher.mu.Lock()
	defer d.watcher.mu.Unlock()
	d.watcher.dispatch()
}

// Close ends the set.
func (d *Dirs) Close() {
	optional.Lock()
	delete(optional.sets, d)
	optional.Unlock()
	d.close()
}

func (d *Dirs) close() {
	w := d.watcher
	w.mu.Lock()
	defer w.mu.Unlock()
	for wd := range d.watched {
		if delete(w.whole[wd], d); len(w.whole[wd]) == 0 {
			delete(w.whole, wd)
			w.unused[wd] = true
		}
	}
	d.watched = nil
	w.removeUnused()
}

// tellDirs needs the lock.
func (w *Watcher) tellDirs(wd int, mask uint32, name string) {
	for d, s := range w.whole[wd] {
		switch {
		case mask&unix.IN_IGNORED != 0: // the directory is gone
			delete(d.watched, wd)
			delete(w.whole, wd)
		case mask&s.events != 0:
			d.report(strings.TrimSuffix(s.path+"/"+name, "/"), mask&unix.IN_ISDIR != 0)
		}
	}
	if mask&unix.IN_Q_OVERFLOW == 0 {
		return
	}
	for _, subscriptions := range w.whole {
		for d := range subscriptions {
			d.report("", true)
		}
	}
}
