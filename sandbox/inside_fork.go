package sandbox

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/seccomp"
)

// A child is the command's process before it knows its command. It is cloned
// ahead of the request, straight into the session's cgroup, and confines itself.
// All that is left for the request's path is execve.
//
// os/exec cannot do this: it runs nothing between fork and exec, and by the time
// of the request the launcher's filter forbids the clone3 that it would need.
type child struct {
	pid, pidfd int
	wake       int // a byte here sends the child on to execve
	done       int // ends when the child has executed or given up
}

// mailbox is all that the child touches. Until it executes, it shares the
// launcher's memory, which spares copying that and tearing the copy down.
var mailbox struct {
	// For the clone.
	clone  cloneArgs
	pidfd  int32
	stack  [4096]byte
	filter unix.SockFprog
	wake   uintptr

	// For the request.
	wakeSignal byte
	path       *byte
	argv, env  **byte
	stdio      [3]int
	terminal   bool

	// From the child, if it gives up.
	failedCall uintptr
	errno      syscall.Errno
}

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, _, _, exitSignal, stack, stackSize, _, _, _, cgroup uint64
}

const usualTimerSlack = 50_000 // nanoseconds

var (
	capHeader     = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	noCaps        [2]unix.CapUserData
	defaultAction [4]uint64 // a struct sigaction for SIG_DFL
	noSignals     uint64
)

// clone3 returns the child's PID, or minus the errno. The child runs becomeCommand.
func clone3(args *cloneArgs, size uintptr) int

var _ = becomeCommand // which no Go code calls

func forkChild(hasCgroup bool, filter seccomp.Profile) (*child, error) {
	var wake, done [2]int
	err := unix.Pipe2(wake[:], unix.O_CLOEXEC)
	if err == nil {
		err = unix.Pipe2(done[:], unix.O_CLOEXEC)
	}
	if err != nil {
		return nil, fmt.Errorf("make a pipe: %w", err)
	}
	// Go raised the descriptor limit at start-up. Exec is the one call that puts
	// it back, and it does so even when it fails.
	_ = syscall.Exec("", nil, nil)

	m, program := &mailbox, filter.Program()
	m.filter, m.wake = unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}, uintptr(wake[0])
	m.clone = cloneArgs{
		// With CLONE_FS the launcher sets the child's directory and umask by setting its own.
		flags:      unix.CLONE_VM | unix.CLONE_FS | unix.CLONE_PIDFD | unix.CLONE_NEWCGROUP | unix.CLONE_CLEAR_SIGHAND,
		pidfd:      uint64(uintptr(unsafe.Pointer(&m.pidfd))),
		exitSignal: uint64(unix.SIGCHLD),
		stack:      uint64(uintptr(unsafe.Pointer(&m.stack))+15) &^ 15,
		stackSize:  uint64(len(m.stack) - 128), // a callee may write a little above its frame
	}
	if hasCgroup {
		defer unix.Close(cgroupFD)
		m.clone.flags |= unix.CLONE_INTO_CGROUP
		m.clone.cgroup = cgroupFD
	}
	pid := clone3(&m.clone, unsafe.Sizeof(m.clone))
	if pid < 0 {
		return nil, fmt.Errorf("start the command's process (clone3): %w", syscall.Errno(-pid))
	}
	_, _ = unix.Close(wake[0]), unix.Close(done[1])
	return &child{pid: pid, pidfd: int(m.pidfd), wake: wake[1], done: done[0]}, nil
}

// becomeCommand is the child. The runtime knows nothing of it, so it must not
// allocate, grow its stack or write a pointer.
//
//go:nosplit
//go:norace
func becomeCommand() {
	m := &mailbox
	resetSignals()
	must(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&noSignals)), 0, 8)
	must(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, usualTimerSlack, 0, 0) // the supervisor's is lax
	must(unix.SYS_SETSID, 0, 0, 0, 0)
	must(unix.SYS_CLOSE, linkFD, 0, 0, 0)
	must(unix.SYS_CLOSE_RANGE, 3, 1<<32-1, unix.CLOSE_RANGE_CLOEXEC, 0)
	must(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&capHeader)), uintptr(unsafe.Pointer(&noCaps)), 0, 0)
	must(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0)
	must(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&m.filter)), 0)

	must(unix.SYS_READ, m.wake, uintptr(unsafe.Pointer(&m.wakeSignal)), 1, 0)

	must(unix.SYS_UNSHARE, unix.CLONE_FS, 0, 0, 0)
	for fd := range len(m.stdio) {
		must(unix.SYS_DUP3, uintptr(m.stdio[fd]), uintptr(fd), 0, 0)
	}
	if m.terminal {
		must(unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0, 0)
	}
	must(unix.SYS_EXECVE, uintptr(unsafe.Pointer(m.path)), uintptr(unsafe.Pointer(m.argv)), uintptr(unsafe.Pointer(m.env)), 0)
}

// must makes a system call in the child, which exits if it fails.
//
//go:nosplit
//go:norace
func must(call, a, b, c, d uintptr) {
	if _, _, errno := syscall.RawSyscall6(call, a, b, c, d, 0, 0); errno != 0 {
		mailbox.failedCall, mailbox.errno = call, errno
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, 125, 0, 0, 0, 0, 0)
	}
}

// resetSignals gives every signal its default action.
//
//go:nosplit
//go:norace
func resetSignals() {
	for signal := uintptr(1); signal <= 64; signal++ {
		_, _, _ = syscall.RawSyscall6(unix.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	}
}
