// Package threads tunes the threads of the Go runtime.
package threads

import (
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

// RelaxTimers lets the timers of this process and its children fire up to a millisecond
// late. The runtime's monitor thread otherwise wakes every 70 µs while a goroutine runs
// or is in a system call, and takes the processor from the command.
func RelaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0) // fails only with cgo
}
