// Package threads makes threads and stacks ahead of the moment when they are needed.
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

// GrowStack grows a new goroutine's stack in one step, while it is shallow. Doubling
// it on the way down costs a tenth of a millisecond on a request's path.
//
//go:noinline
func GrowStack() {
	var frame [24 << 10]byte
	runtime.KeepAlive(&frame)
}
