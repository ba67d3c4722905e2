// Package threads keeps a long-lived process alive when no PID is left.
package threads

import (
	"runtime"
	"sync"
)

// Reserve makes threads while it can: one for each processor, and one for each
// goroutine that may be inside a system call meanwhile. Go keeps them, and would
// end the process if it needed one at a task limit.
func Reserve(blocking int) {
	n := runtime.GOMAXPROCS(0) + blocking
	var locked, released sync.WaitGroup
	locked.Add(n)
	for range n {
		released.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			locked.Done()
			locked.Wait()
		})
	}
	released.Wait()
}
