package keeper

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/workspace/watch"
)

// A finder watches the whole project for repositories. It reads directories on a goroutine
// of its own, so that no launch waits for it.
type finder struct {
	project string
	dirs    *watch.Dirs
	// onFound and onRest are called when it has found one, and has nothing left to read.
	onFound func(dir string)
	onRest  func()

	mu sync.Mutex
	// found are the directories with a .git, or with a HEAD as in a bare repository.
	found map[string]bool
	queue []string
	// resting is set while the goroutine runs, and closed when that ends.
	resting         chan struct{}
	overrun, closed bool
}

func newFinder(watcher *watch.Watcher, project string, onFound func(string), onRest func()) *finder {
	f := &finder{project: project, onFound: onFound, onRest: onRest, found: map[string]bool{}}
	f.dirs = watcher.NewOptionalDirs(func(path string, isDir bool) { f.note(cmp.Or(path, project), isDir) }, f.giveUp)
	return f
}

func (f *finder) start() { f.note(f.project, true) }

// note is told of each name, and does not wait. Packages are passed over: they are many,
// and nobody runs git in them.
func (f *finder) note(path string, isDir bool) {
	name, isTop := filepath.Base(path), path == f.project
	marksRepository := !isTop && (name == ".git" || name == "HEAD" && !isDir)
	if !marksRepository && (!isDir || name == "node_modules" && !isTop) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if marksRepository {
		if dir := filepath.Dir(path); !f.found[dir] && dir != f.project {
			f.found[dir] = true
			f.onFound(dir)
		}
		return
	}
	if f.queue = append(f.queue, path); f.resting == nil {
		f.resting = make(chan struct{})
		go f.read()
	}
}

func (f *finder) read() {
	defer f.onRest()
	for dir := f.next(); dir != ""; dir = f.next() {
		if !f.dirs.HasRoom() || f.dirs.Add(dir, watch.Arrivals) != nil {
			f.giveUp()
			continue
		}
		file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		for entries, _ := file.ReadDir(1024); len(entries) > 0; entries, _ = file.ReadDir(1024) {
			for _, entry := range entries {
				f.note(dir+"/"+entry.Name(), entry.IsDir())
			}
		}
		_ = file.Close()
	}
}

// giveUp is for when there are no watches left.
func (f *finder) giveUp() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.overrun, f.queue = true, nil
}

// next returns "" once the finder rests.
func (f *finder) next() (dir string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.queue) == 0 || f.closed {
		close(f.resting)
		f.resting, f.queue = nil, nil
		return ""
	}
	dir, f.queue = f.queue[0], f.queue[1:]
	return dir
}

// repositories returns those that the policy does not know, and forgets those that are gone.
func (f *finder) repositories(p *policy.Policy) []string {
	f.mu.Lock()
	dirs := slices.Sorted(maps.Keys(f.found))
	f.mu.Unlock()
	return slices.DeleteFunc(dirs, func(dir string) bool {
		if p.Knows(dir) {
			return true
		}
		if !isGone(dir) {
			return false
		}
		f.mu.Lock()
		delete(f.found, dir)
		f.mu.Unlock()
		if !isGone(dir) { // it came back before we had forgotten it
			f.note(dir+"/.git", false)
		}
		return true
	})
}

func isGone(repository string) bool {
	return !exists(repository+"/.git") && !exists(repository+"/HEAD")
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (f *finder) isBusy() bool { return !f.wait(0) }

// wait reports whether the finder has come to rest within that time.
func (f *finder) wait(patience time.Duration) bool {
	f.mu.Lock()
	resting := f.resting
	f.mu.Unlock()
	if resting == nil || patience == 0 {
		return resting == nil
	}
	select {
	case <-resting:
		return true
	case <-time.After(patience):
		return false
	}
}

func (f *finder) isOverrun() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.overrun
}

func (f *finder) close() {
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.dirs.Close()
}
