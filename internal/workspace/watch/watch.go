// Package watch notices when the host replaces a path, which makes the kernel
// drop the mounts that sandboxes have on it.
package watch

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	nameEvents = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	// Not IN_MODIFY, which would wake us for every write to a log in the project.
	watchMask = nameEvents | unix.IN_CLOSE_WRITE | unix.IN_ONLYDIR | unix.IN_DONT_FOLLOW
)

// A Handler hears about the paths of one Set. It must not call Flush.
type Handler interface {
	// Replaced is told of paths that are no longer the files they were.
	Replaced(paths []string)
	// Settled follows for each of them that exists. Written says that more
	// happened to it than one rename, before Replaced returned.
	Settled(path string, written bool)
}

// A Watcher serves any number of sets with one inotify instance.
type Watcher struct {
	file *os.File
	raw  syscall.RawConn

	handling sync.Mutex
	buffer   []byte

	mu   sync.Mutex
	dirs map[int]map[string]*name // by watch descriptor and entry
}

type name struct {
	sets map[*Set]string // each set's path for it
	// events counts what happened since it last settled; a plain rename is 1.
	events int
}

// A Set is the paths that one handler cares about.
type Set struct {
	watcher *Watcher
	handler Handler
	paths   map[string]int // to the watch descriptor of the directory
}

// New starts a watcher.
func New() (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("watch protected files: %w. Raise the sysctl fs.inotify.max_user_instances", err)
	}
	w := &Watcher{file: os.NewFile(uintptr(fd), "inotify"), buffer: make([]byte, 16<<10), dirs: map[int]map[string]*name{}}
	w.raw, _ = w.file.SyscallConn()
	go func() {
		_ = w.raw.Read(func(fd uintptr) bool { w.handle(int(fd)); return false })
	}()
	return w, nil
}

// Close stops the watcher.
func (w *Watcher) Close() { _ = w.file.Close() }

// Flush returns once the handlers have heard of all that has happened.
func (w *Watcher) Flush() { _ = w.raw.Control(func(fd uintptr) { w.handle(int(fd)) }) }

// NewSet returns an empty set.
func (w *Watcher) NewSet(handler Handler) *Set {
	return &Set{watcher: w, handler: handler, paths: map[string]int{}}
}

// Add watches more paths. One whose directory is missing or unreadable is passed over.
func (s *Set) Add(paths []string) error {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	return s.add(paths)
}

func (s *Set) add(paths []string) error {
	w, known := s.watcher, map[string]int{}
	for _, path := range paths {
		if s.paths == nil {
			return nil // closed
		}
		dir, base := filepath.Split(path)
		wd, ok := known[dir]
		if !ok {
			var err error
			_ = w.raw.Control(func(fd uintptr) { wd, err = unix.InotifyAddWatch(int(fd), dir, watchMask) })
			if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.ENOMEM) {
				return fmt.Errorf("watch %q: the limit is reached. Raise the sysctl fs.inotify.max_user_watches", dir)
			}
			if err != nil {
				continue
			}
			known[dir] = wd
		}
		if old, ok := s.paths[path]; ok && old != wd {
			s.drop(path)
		}
		if w.dirs[wd] == nil {
			w.dirs[wd] = map[string]*name{}
		}
		if w.dirs[wd][base] == nil {
			w.dirs[wd][base] = &name{sets: map[*Set]string{}}
		}
		w.dirs[wd][base].sets[s], s.paths[path] = path, wd
	}
	return nil
}

func (s *Set) drop(path string) {
	w, wd, base := s.watcher, s.paths[path], filepath.Base(path)
	delete(s.paths, path)
	if n := w.dirs[wd][base]; n != nil {
		if delete(n.sets, s); len(n.sets) == 0 {
			delete(w.dirs[wd], base)
		}
	}
	if len(w.dirs[wd]) == 0 {
		delete(w.dirs, wd)
		_ = w.raw.Control(func(fd uintptr) { _, _ = unix.InotifyRmWatch(int(fd), uint32(wd)) })
	}
}

// Close ends the set.
func (s *Set) Close() {
	s.watcher.mu.Lock()
	defer s.watcher.mu.Unlock()
	for path := range s.paths {
		s.drop(path)
	}
	s.paths = nil
}

// handle goes round until a pass finds nothing replaced, so that it has seen all
// that happened up to the moment when the handlers were done.
func (w *Watcher) handle(fd int) {
	w.handling.Lock()
	defer w.handling.Unlock()
	open := map[*name]bool{}
	for replaced := w.readEvents(fd); len(replaced) > 0; replaced = w.readEvents(fd) {
		var handlers sync.WaitGroup
		for set, paths := range w.affected(replaced) {
			handlers.Go(func() { set.handler.Replaced(paths) })
		}
		handlers.Wait()
		for n, path := range replaced {
			open[n] = open[n] || isOpenForWriting(path)
		}
	}
	for n, writing := range open {
		w.settle(n, writing)
	}
}

// readEvents returns the names that were replaced, each with a path.
func (w *Watcher) readEvents(fd int) map[*name]string {
	var replaced map[*name]string
	hit := func(n *name, weight int) {
		if replaced == nil {
			replaced = map[*name]string{}
		}
		n.events += weight
		for _, replaced[n] = range n.sets {
			break
		}
	}
	for {
		size, err := unix.Read(fd, w.buffer)
		if err != nil {
			return replaced
		}
		w.mu.Lock()
		for b := w.buffer[:size]; len(b) > 0; {
			wd, mask := int(int32(binary.NativeEndian.Uint32(b))), binary.NativeEndian.Uint32(b[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(b[12:])
			n := w.dirs[wd][string(bytes.TrimRight(b[unix.SizeofInotifyEvent:end], "\x00"))]
			b = b[end:]
			switch {
			case mask&unix.IN_Q_OVERFLOW != 0:
				for _, names := range w.dirs {
					for _, n := range names {
						hit(n, 2)
					}
				}
			case n == nil:
			case mask&unix.IN_MOVED_TO != 0:
				hit(n, 1)
			case mask&nameEvents != 0:
				hit(n, 2)
			case n.events > 0:
				n.events++
			}
		}
		w.mu.Unlock()
	}
}

// affected includes the paths beneath a replaced directory, and watches them anew.
func (w *Watcher) affected(replaced map[*name]string) map[*Set][]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	bySet := map[*Set][]string{}
	for n := range replaced {
		for set, top := range n.sets {
			bySet[set] = append(bySet[set], top)
			for path := range set.paths {
				if strings.HasPrefix(path, top+"/") {
					bySet[set] = append(bySet[set], path)
				}
			}
		}
	}
	for set, paths := range bySet {
		_ = set.add(paths) // each takes the place of a watch that is given up
	}
	return bySet
}

// settle leaves a missing name's count, so that its return does not pass for a
// plain replacement.
func (w *Watcher) settle(n *name, writing bool) {
	w.mu.Lock()
	var calls []func()
	written := writing || n.events > 1
	for set, path := range n.sets {
		if _, err := os.Lstat(path); err == nil {
			n.events = 0
			calls = append(calls, func() { set.handler.Settled(path, written) })
		}
	}
	w.mu.Unlock()
	for _, call := range calls {
		call()
	}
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
