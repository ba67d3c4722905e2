// Package seccomp holds the system call filters that sessions run under.
//
// The policy is the table in internal/policy. "go generate" compiles it with
// libseccomp, so using this package needs neither cgo nor any work at start-up.
package seccomp

import (
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

//go:generate go run -tags libseccomp ./internal/compile programs.go

// A Profile selects a filter. A value that is not listed here means Default.
type Profile int

const (
	// Default allows ordinary work, debuggers included, and no new namespace.
	Default Profile = iota
	// Nested also allows chroot and new user, PID and network namespaces, which
	// is what a browser builds its own sandbox from. It allows no mounts.
	Nested
)

// Program returns the filter for this architecture. The caller must not modify it.
func (p Profile) Program() []unix.SockFilter {
	if p == Nested {
		return native(amd64Nested, arm64Nested)
	}
	return native(amd64Default, arm64Default)
}

// Load sets no_new_privs and installs the filter, for good, on every thread of
// the process and on whatever it starts.
func (p Profile) Load() error {
	// Both calls must come from one thread; TSYNC copies no_new_privs to the rest.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return fmt.Errorf("set no_new_privs: %w", err)
	}
	// Without SPEC_ALLOW, kernels before 5.16 slow filtered processes down with
	// Spectre mitigations that protect only the process itself.
	const flags = unix.SECCOMP_FILTER_FLAG_TSYNC | unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	program := p.Program()
	header := unix.SockFprog{Len: uint16(len(program)), Filter: unsafe.SliceData(program)}
	thread, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&header)))
	if errno != 0 {
		return fmt.Errorf("load the seccomp filter: %w", errno)
	}
	if thread != 0 {
		return fmt.Errorf("load the seccomp filter: thread %d has a filter of its own", thread)
	}
	return nil
}

// native returns nil on other architectures, which the kernel refuses to load.
func native(amd64, arm64 []unix.SockFilter) []unix.SockFilter {
	switch runtime.GOARCH {
	case "amd64":
		return amd64
	case "arm64":
		return arm64
	}
	return nil
}
