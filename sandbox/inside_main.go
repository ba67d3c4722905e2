package sandbox

import (
	"fmt"
	"os"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A workspace's main thread must never be one that enters other mounts, since
// /proc describes the process by that thread.
func init() {
	if len(os.Args) == 3 && os.Args[0] == programName && os.Args[1] == "workspace" {
		runtime.LockOSThread()
	}
}

// Main is the launcher program. It returns the exit status.
func Main() int {
	if len(os.Args) != 3 || os.Args[2] != revision || os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, programName+" is started by the opencode-pty-supervisor of its own build; use `opty run`")
		return 2
	}
	// Nothing that was inherited by accident may reach a command.
	_ = unix.CloseRange(linkFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC)
	supervisor := linkOn(os.NewFile(linkFD, "link"))
	run, name := runLauncher, "opty-launcher\x00"
	if os.Args[1] == "workspace" {
		run, name = runWorkspace, "opty-workspace\x00"
	}
	_ = unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData(name))), 0, 0, 0)
	return finish(supervisor, run(supervisor))
}

func finish(supervisor link, err error) (status int) {
	if err == nil {
		return 0
	}
	_ = supervisor.send(failure(err))
	return 1
}

// exitOnHangUp watches the lifeline even while an order is stuck.
func exitOnHangUp() {
	for {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: linkFD, Events: unix.POLLRDHUP}}, -1); n > 0 {
			os.Exit(0)
		}
	}
}
