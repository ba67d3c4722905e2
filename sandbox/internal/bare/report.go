package bare

import (
	"fmt"
	"io"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Report is the one kind of message that a bare process sends. The first says how its
// script went. A launcher then sends one about starting the command, and one each time
// that the command stops, continues or ends.
type Report struct {
	// FailedCall and Errno are set if a system call failed.
	FailedCall uintptr
	Errno      syscall.Errno
	// Value is the result of a call with Keep.
	Value int32
	// Status and Usage are what wait4 said of the command.
	Status unix.WaitStatus
	Usage  unix.Rusage
}

// ReadReport reads the next report.
func ReadReport(from io.Reader) (Report, error) {
	reports := make([]Report, 1)
	_, err := io.ReadFull(from, bytesOf(reports))
	return reports[0], err
}

// Err returns the failure that the report tells of, if any.
func (r Report) Err() error {
	if r.Errno == 0 {
		return nil
	}
	return fmt.Errorf("system call %d: %w", r.FailedCall, r.Errno)
}

// CPU returns the time used by the command, and by the processes that it has waited for.
func (r Report) CPU() time.Duration {
	return time.Duration(r.Usage.Utime.Nano() + r.Usage.Stime.Nano())
}

// SignalOrder returns the message that has a launcher signal its command, or the
// command's whole process group.
func SignalOrder(signal unix.Signal, group bool) []byte {
	if group {
		signal = -signal
	}
	return []byte{byte(signal)}
}
