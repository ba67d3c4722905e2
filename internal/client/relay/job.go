package relay

import (
	"errors"
	"runtime"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/wire"
)

// IsJob reports whether one of our standard streams is our controlling terminal. A
// shell there may then stop and continue us.
func IsJob() bool {
	return slices.ContainsFunc([]int{stdin, stdout, stderr}, func(fd int) bool {
		_, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
		return err == nil
	})
}

// followStops calls stream until the session ends, and calls stop whenever the command
// stops. That returns when this process runs again.
func followStops(id string, stream func() (wire.Exit, error), stop func(unix.Signal)) (wire.Exit, error) {
	for {
		exit, err := stream()
		stopped, ok := errors.AsType[client.Stopped](err)
		if !ok {
			return exit, err
		}
		stop(stopped.Signal)
		// This fails if the session has ended, and then its exit is waiting to be read.
		_ = client.Request{Op: api.OpResume, Params: api.Target{ID: id}}.Call(&api.None{})
	}
}

// stopBy stops this process, or its whole group, as that signal does by default. The shell
// then reports the job as it would the command itself. Where there is no shell that could
// continue us, the kernel drops every such signal but SIGSTOP, and stopBy returns at once.
func stopBy(signal unix.Signal, group bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// Package signal cannot give a signal its default action back.
	var byDefault, before [4]uint64 // struct sigaction
	swapAction(signal, &byDefault, &before)
	defer swapAction(signal, &before, nil)

	// The signal waits for this thread, so that the thread cannot run on ahead of the stop.
	// If the group's signal stops us first, the SIGCONT that follows discards this one.
	var blocked, mask unix.Sigset_t
	blocked.Val[0] = 1 << (signal - 1)
	_ = unix.PthreadSigmask(unix.SIG_BLOCK, &blocked, &mask)
	if _ = unix.Tgkill(unix.Getpid(), unix.Gettid(), signal); group {
		_ = unix.Kill(0, signal)
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &mask, nil)
}

func swapAction(signal unix.Signal, action, old *[4]uint64) {
	const sigsetSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(signal), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), sigsetSize, 0, 0)
}
