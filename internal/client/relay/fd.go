// Package relay connects this process's standard streams to a session. They
// never go inside themselves: a terminal could be typed into from there, and a
// file opened again with more rights.
package relay

import (
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const stdin, stdout, stderr = 0, 1, 2

// backgroundRetry is how often a background job looks whether it has its
// terminal again. A shell's fg sends no signal to a job that is running.
const backgroundRetry = 200 * time.Millisecond

// WriteAll writes to a descriptor, whether or not its owner made it non-blocking.
func WriteAll(fd int, data []byte) error {
	for len(data) > 0 {
		n, err := unix.Write(fd, data)
		if err := retry(err, fd, unix.POLLOUT); err != nil {
			return err
		}
		data = data[max(n, 0):]
	}
	return nil
}

// ReadSome waits for some bytes. It returns none at the end, or on an error.
func ReadSome(fd int, buffer []byte) []byte {
	data, _ := read(fd, buffer)
	return data
}

func read(fd int, buffer []byte) ([]byte, error) {
	for {
		n, err := unix.Read(fd, buffer)
		switch {
		case err == nil:
			return buffer[:n], nil
		case errors.Is(err, unix.EIO) && InBackground(fd):
			time.Sleep(backgroundRetry)
		case retry(err, fd, unix.POLLIN) != nil:
			return nil, err
		}
	}
}

// retry returns nil, after waiting if need be, for an error that only means "again".
func retry(err error, fd int, event int16) error {
	if errors.Is(err, unix.EAGAIN) {
		await(fd, event)
		return nil
	}
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

func await(fd int, event int16) {
	for n := 0; n <= 0; {
		n, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, -1)
	}
}

// pending returns how many bytes a pipe holds.
func pending(fd int) int {
	n, _ := unix.IoctlGetUint32(fd, unix.TIOCINQ)
	return int(n)
}

// outputSteps is odd while a session's output is being written.
var outputSteps atomic.Uint64

func writing() (done func()) {
	outputSteps.Add(1)
	return func() { outputSteps.Add(1) }
}

// InBackground reports whether fd is our terminal, and another job has it.
func InBackground(fd int) bool {
	group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP)
	return err == nil && int(int32(group)) != unix.Getpgrp()
}

// SameOutput reports whether stdout and stderr are one file, as after 2>&1.
func SameOutput() bool {
	var out, err unix.Stat_t
	return unix.Fstat(stdout, &out) == nil && unix.Fstat(stderr, &err) == nil && out.Dev == err.Dev && out.Ino == err.Ino
}

func typeOf(fd int) uint32 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat)
	return stat.Mode & unix.S_IFMT
}

func isNull(fd int) bool {
	var stat unix.Stat_t
	return unix.Fstat(fd, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == unix.Mkdev(1, 3)
}
