package sandbox

import (
	"fmt"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/seccomp"
)

// A child is the command's process before it knows its command. It is forked
// ahead of the request, straight into the session's cgroup, and confines itself.
// All that is left for the request's path is execve.
//
// os/exec cannot do this: it runs nothing between fork and exec, and by the time
// of the request the launcher's filter forbids the clone3 that it would need.
type child struct {
	pid, pidfd int
	mailbox    *mailbox
	wake       int // a byte here sends the child on to execve
	done       int // ends when the child has executed or given up
}

// A mailbox is memory that the launcher and the child share, at one address.
type mailbox struct {
	// From the launcher: addresses within heap, and the standard streams.
	path, argv, env uintptr
	stdio           [3]int
	terminal        bool
	// From the child, if it gives up.
	failedCall uintptr
	errno      syscall.Errno

	// Untouched pages cost nothing. execve takes at most 6 MiB.
	heap [8 << 20]byte
}

const usualTimerSlack = 50_000 // nanoseconds

// cloneArgs is the kernel's struct clone_args.
type cloneArgs struct {
	flags, pidfd, childTID, parentTID, exitSignal, stack, stackSize, tls, setTID, setTIDSize, cgroup uint64
}

// forkArgs is all that the child may touch, prepared so that it allocates nothing.
type forkArgs struct {
	clone      cloneArgs
	pidfd      int32
	filter     unix.SockFprog
	mailbox    *mailbox
	wake       uintptr
	wakeSignal byte
}

var (
	capHeader     = unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	noCaps        [2]unix.CapUserData
	defaultAction [4]uint64 // a struct sigaction for SIG_DFL
	noSignals     uint64

	// forking is not on a stack, which could move while the kernel has its address.
	forking forkArgs
)

func forkChild(hasCgroup bool, filter seccomp.Profile) (*child, error) {
	shared, err := unix.Mmap(-1, 0, int(unsafe.Sizeof(mailbox{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return nil, fmt.Errorf("map memory for the command's arguments: %w", err)
	}
	var wake, done [2]int
	if err = unix.Pipe2(wake[:], unix.O_CLOEXEC); err == nil {
		err = unix.Pipe2(done[:], unix.O_CLOEXEC)
	}
	if err != nil {
		return nil, fmt.Errorf("make a pipe: %w", err)
	}
	// Go raised the descriptor limit at start-up. Exec is the one call that puts
	// it back, and it does so even when it fails.
	_ = syscall.Exec("", nil, nil)

	program := filter.Program()
	forking = forkArgs{
		// With CLONE_FS the launcher sets the child's directory and umask by
		// setting its own.
		clone: cloneArgs{
			flags:      unix.CLONE_PIDFD | unix.CLONE_NEWCGROUP | unix.CLONE_FS | unix.CLONE_CLEAR_SIGHAND,
			pidfd:      uint64(uintptr(unsafe.Pointer(&forking.pidfd))),
			exitSignal: uint64(unix.SIGCHLD),
		},
		filter:  unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]},
		mailbox: (*mailbox)(unsafe.Pointer(&shared[0])),
		wake:    uintptr(wake[0]),
	}
	if hasCgroup {
		defer unix.Close(cgroupFD)
		forking.clone.flags |= unix.CLONE_INTO_CGROUP
		forking.clone.cgroup = cgroupFD
	}
	// The supervisor may have passed down lax timers, which the command must not have.
	runtime.LockOSThread()
	_ = unix.Prctl(unix.PR_SET_TIMERSLACK, usualTimerSlack, 0, 0, 0)
	pid, errno := fork(&forking)
	runtime.UnlockOSThread()
	if errno != 0 {
		return nil, fmt.Errorf("start the command's process (clone3): %w", errno)
	}
	_, _ = unix.Close(wake[0]), unix.Close(done[1])
	return &child{pid: int(pid), pidfd: int(forking.pidfd), mailbox: forking.mailbox, wake: wake[1], done: done[0]}, nil
}

// fork returns only in the parent. The child has one thread and no runtime, so
// it must not allocate, grow its stack or write a pointer.
//
//go:nosplit
//go:norace
func fork(a *forkArgs) (uintptr, syscall.Errno) {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE3, uintptr(unsafe.Pointer(&a.clone)), unsafe.Sizeof(a.clone), 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return pid, errno
	}
	m := a.mailbox

	resetSignals()
	m.must(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&noSignals)), 0, 8)
	m.must(unix.SYS_SETSID, 0, 0, 0, 0)
	m.must(unix.SYS_CLOSE, linkFD, 0, 0, 0)
	m.must(unix.SYS_CLOSE_RANGE, 3, 1<<32-1, unix.CLOSE_RANGE_CLOEXEC, 0)
	m.must(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&capHeader)), uintptr(unsafe.Pointer(&noCaps)), 0, 0)
	m.must(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0)
	m.must(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&a.filter)), 0)

	m.must(unix.SYS_READ, a.wake, uintptr(unsafe.Pointer(&a.wakeSignal)), 1, 0)

	m.must(unix.SYS_UNSHARE, unix.CLONE_FS, 0, 0, 0)
	for fd := range len(m.stdio) {
		m.must(unix.SYS_DUP3, uintptr(m.stdio[fd]), uintptr(fd), 0, 0)
	}
	if m.terminal {
		m.must(unix.SYS_IOCTL, 0, unix.TIOCSCTTY, 0, 0)
	}
	m.must(unix.SYS_EXECVE, m.path, m.argv, m.env, 0)
	return 0, 0 // not reached
}

// must makes a system call in the child, which exits if it fails.
//
//go:nosplit
//go:norace
func (m *mailbox) must(call, a, b, c, d uintptr) {
	if _, _, errno := syscall.RawSyscall6(call, a, b, c, d, 0, 0); errno != 0 {
		m.failedCall, m.errno = call, errno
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
