package watch

import (
	"errors"
	"maps"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A Handler hears about the paths of one Set. It must not call Flush.
type Handler interface {
	// Replaced is told of paths that are no longer the files they were.
	Replaced(paths []string)
	// Settled follows for each of them that exists. Written says that more
	// happened to it than one rename, before Replaced returned.
	Settled(path string, written bool)
}

// A Set is the paths that one handler cares about.
type Set struct {
	watcher *Watcher
	handler Handler

	// The rest is under the watcher's lock.
	paths map[string]int // to the watch descriptor of the directory; nil once closed
	// replaced are the paths that the handler has yet to hear of.
	replaced map[string]bool
	// events counts what happened to a path since it last settled. A plain rename is 1.
	events map[string]int
	// handled is set while a goroutine calls the handler, and closed when that is done.
	handled chan struct{}
}

// NewSet returns an empty set.
func (w *Watcher) NewSet(handler Handler) *Set {
	return &Set{watcher: w, handler: handler, paths: map[string]int{}, replaced: map[string]bool{}, events: map[string]int{}}
}

// Add watches more paths. One whose directory is missing or unreadable is passed over.
func (s *Set) Add(paths []string) error { return insist(func() error { return s.add(paths) }) }

func (s *Set) add(paths []string) error {
	w := s.watcher
	w.beginAdding()
	watched, err := w.watchDirs(paths) // can hang on a dead mount

	w.mu.Lock()
	defer w.mu.Unlock()
	for _, path := range paths {
		wd, ok := watched[filepath.Dir(path)]
		if ok && s.paths == nil {
			w.unused[wd] = true
		} else if ok {
			if old, had := s.paths[path]; had && old != wd {
				w.unsubscribe(s, old, path)
			}
			s.paths[path] = wd
			w.subscribe(s, wd, path)
		}
	}
	w.endAdding()
	return err
}

// Flush returns once the handler has heard of all that has happened.
func (s *Set) Flush() {
	s.watcher.mu.Lock()
	s.watcher.dispatch()
	handled := s.handled
	s.watcher.mu.Unlock()
	if handled != nil {
		<-handled
	}
}

// Close ends the set.
func (s *Set) Close() {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	for path, wd := range s.paths {
		s.watcher.unsubscribe(s, wd, path)
	}
	s.paths = nil
	s.watcher.removeUnused()
}

// record notes an event. It needs the lock.
func (s *Set) record(path string, mask uint32) {
	if mask&nameEvents == 0 {
		if s.events[path] > 0 && mask&unix.IN_CLOSE_WRITE != 0 {
			s.events[path]++
		}
		return
	}
	if s.events[path]++; mask&unix.IN_MOVED_TO == 0 {
		s.events[path]++
	}
	if s.replaced[path] = true; s.handled == nil {
		s.handled = make(chan struct{})
		go s.handle()
	}
}

// handle calls Replaced until a pass finds nothing new. The counts then cover all
// that happened up to the moment when the handler was done.
func (s *Set) handle() {
	for done := false; !done; done = s.rest() {
		writing := map[string]bool{}
		replaced, affected, events := s.take()
		for ; len(replaced) > 0; replaced, affected, events = s.take() {
			_ = s.Add(affected) // each new watch takes the place of one that is given up
			s.handler.Replaced(affected)
			for path := range replaced {
				writing[path] = writing[path] || isOpenForWriting(path)
			}
		}
		for path, open := range writing {
			s.settle(path, events[path], open)
		}
	}
}

// take returns what was replaced since the last call, those paths together with the
// ones beneath them, and the counts as they stand.
func (s *Set) take() (replaced map[string]bool, affected []string, events map[string]int) {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	if s.watcher.dispatch(); len(s.replaced) == 0 {
		return nil, nil, maps.Clone(s.events)
	}
	replaced, s.replaced = s.replaced, map[string]bool{}
	for path := range s.paths {
		dir := path
		for !replaced[dir] && dir != filepath.Dir(dir) {
			dir = filepath.Dir(dir)
		}
		if replaced[dir] {
			affected = append(affected, path)
		}
	}
	return replaced, affected, nil
}

// settle keeps the count of a missing path, so that its return does not pass for a
// plain replacement.
func (s *Set) settle(path string, events int, openForWriting bool) {
	if _, err := os.Lstat(path); err != nil {
		return
	}
	s.watcher.mu.Lock()
	if s.events[path] -= events; s.events[path] == 0 {
		delete(s.events, path)
	}
	s.watcher.mu.Unlock()
	s.handler.Settled(path, openForWriting || events > 1)
}

// rest ends the handling, unless more was replaced meanwhile.
func (s *Set) rest() bool {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	if len(s.replaced) > 0 {
		return false
	}
	close(s.handled)
	s.handled = nil
	return true
}

// isOpenForWriting asks for a read lease, which the kernel refuses in that case.
func isOpenForWriting(path string) bool {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return errors.Is(err, unix.EAGAIN)
}
