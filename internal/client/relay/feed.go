package relay

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"sync"

	"golang.org/x/sys/unix"
)

// A feeder copies one of our descriptors to a session's pipe. As far as it can, it leaves
// what the command does not read, so that a shell loop over lines can run opty for each.
type feeder struct {
	pipe     *os.File
	from, to int

	mu sync.Mutex
	// settle brings our descriptor to where the command stopped reading.
	settle func()
	err    error
}

func feed(from int, pipe *os.File) *feeder {
	f := &feeder{pipe: pipe, from: from, to: int(pipe.Fd()), settle: func() {}}
	if isNull(from) {
		_ = pipe.Close()
		return f
	}
	go func() {
		defer pipe.Close()
		switch buffer := make([]byte, bufferSize); typeOf(from) {
		case unix.S_IFREG:
			f.copyFile(buffer)
		case unix.S_IFIFO:
			if f.offerFirst(buffer) {
				f.copy(buffer)
			}
		default:
			if _, err := unix.IoctlGetTermios(from, unix.TCGETS); err == nil {
				signal.Ignore(unix.SIGTTIN) // a background job that never reads must not be stopped
			}
			f.copy(buffer)
		}
	}()
	return f
}

// finish keeps the lock, which ends the copying.
func (f *feeder) finish() error {
	f.mu.Lock()
	f.settle()
	return f.err
}

func (f *feeder) copy(buffer []byte) {
	data, err := read(f.from, buffer)
	for len(data) > 0 && WriteAll(f.to, data) == nil {
		data, err = read(f.from, buffer)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.failed(err)
}

// failed passes over a stdin that was never meant to be read, as under nohup.
func (f *feeder) failed(err error) {
	if err != nil && !errors.Is(err, unix.EBADF) {
		f.err = fmt.Errorf("read the command's input: %w", err)
	}
}

// offerFirst shows the command the beginning of a pipe without taking it out, and
// reports whether the command has read that.
func (f *feeder) offerFirst(buffer []byte) bool {
	// A pipe of one page is writable again only when it is empty.
	_, _ = unix.FcntlInt(uintptr(f.to), unix.F_SETPIPE_SZ, 1)
	await(f.from, unix.POLLIN)
	f.mu.Lock()
	offered, err := unix.Tee(f.from, f.to, len(buffer), unix.SPLICE_F_NONBLOCK)
	if offered > 0 {
		f.settle = func() {
			f.settle = func() {}
			if taken := int(offered) - pending(f.to); taken > 0 {
				_, _ = read(f.from, buffer[:taken])
			}
		}
	}
	f.mu.Unlock()
	await(f.to, unix.POLLOUT)

	f.mu.Lock()
	defer f.mu.Unlock()
	f.settle()
	_, _ = unix.FcntlInt(uintptr(f.to), unix.F_SETPIPE_SZ, bufferSize)
	return !errors.Is(err, unix.EPIPE) && pending(f.to) == 0
}

func (f *feeder) copyFile(buffer []byte) {
	// An end of our own, to ask how much is left in the pipe after we have closed it.
	reader, err := unix.Open(fmt.Sprintf("/proc/self/fd/%d", f.to), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		f.copy(buffer)
		return
	}
	_ = unix.SetNonblock(f.to, true)
	var unsent []byte
	for more := true; more; {
		f.mu.Lock()
		f.settle = func() { _, _ = unix.Seek(f.from, -int64(len(unsent)+pending(reader)), io.SeekCurrent) }
		if len(unsent) == 0 {
			unsent, err = read(f.from, buffer)
			f.failed(err)
		}
		n, err := unix.Write(f.to, unsent)
		unsent = unsent[max(n, 0):]
		f.mu.Unlock()
		more = n != 0 && retry(err, f.to, unix.POLLOUT) == nil
	}
}
