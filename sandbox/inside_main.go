package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The workspace's main thread must never be the one that enters other mounts, since
// /proc/self describes the process by that thread.
func init() {
	if len(os.Args) == 2 && os.Args[0] == programName {
		runtime.LockOSThread()
	}
}

// Main is the launcher program, which runs as a workspace's process. It returns the
// exit status.
func Main() int {
	if len(os.Args) != 2 || os.Args[1] != revision || os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, programName+" is started by the opencode-pty-supervisor of its own build; use `opty run`")
		return 2
	}
	_ = unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData("opty-workspace\x00"))), 0, 0, 0)
	supervisor := connectionOn(os.NewFile(connectionFD, "connection"))
	go func() {
		runtime.LockOSThread() // for good
		if err := serve(supervisor); err != nil {
			_ = supervisor.send(failure(err))
		}
		os.Exit(1)
	}()
	// The main thread watches the lifeline, even while an operation is stuck.
	for {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: connectionFD, Events: unix.POLLRDHUP}}, -1); n > 0 {
			return 0
		}
	}
}
