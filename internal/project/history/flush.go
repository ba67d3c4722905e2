package history

import (
	"cmp"
	"os"
	"sync"
	"time"
)

const flushDelay = time.Second

// A flusher puts what has been committed on the disk a moment later, so that no command waits for that.
type flusher struct {
	mu    sync.Mutex
	timer *time.Timer
	paths map[string]bool
}

func (f *flusher) later(paths []string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.paths == nil {
		f.paths, f.timer = map[string]bool{}, time.AfterFunc(flushDelay, func() { _ = f.now() })
	}
	for _, path := range paths {
		f.paths[path] = true
	}
}

func (f *flusher) now() (err error) {
	for path := range f.stop() {
		if file, openErr := os.Open(path); openErr == nil { // otherwise it has been collected
			err = cmp.Or(err, file.Sync(), file.Close())
		}
	}
	return err
}

// stop leaves the paths to the kernel, and returns them.
func (f *flusher) stop() (paths map[string]bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if paths, f.paths = f.paths, nil; paths != nil {
		f.timer.Stop()
	}
	return paths
}
