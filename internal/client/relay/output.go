package relay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	bufferSize = 64 << 10
	// floodPipeSize lets a busy command and this process take turns less often.
	floodPipeSize = 1 << 20
)

type outputs []*output

// moveUntil relays until the descriptor end is readable.
func (all outputs) moveUntil(end int) {
	ready := make([]unix.PollFd, len(all)+1)
	for ready[len(all)] = (unix.PollFd{Fd: int32(end), Events: unix.POLLIN}); ready[len(all)].Revents == 0; {
		for i, o := range all {
			ready[i] = unix.PollFd{Fd: int32(o.from), Events: unix.POLLIN}
		}
		_, _ = unix.Poll(ready, -1)
		for i, o := range all {
			if ready[i].Revents != 0 {
				o.move()
			}
		}
	}
}

// drain relays what the pipes hold now, and no more: another session may have been handed one.
func (all outputs) drain() (err error) {
	for _, o := range all {
		for left := pending(o.from); left > 0 && o.from >= 0; {
			left -= o.move()
		}
		err = cmp.Or(err, o.err)
	}
	return err
}

// An output moves data from a session's pipe to one of our descriptors.
type output struct {
	pipe     *os.File
	from, to int // from is -1 once closed
	observe  func([]byte)
	// floodUnseen says that a flood need not be observed, and so can be spliced.
	floodUnseen bool
	write       func(fd int, data []byte) error
	buffer      []byte
	grown       bool
	// closesTo passes the end of the data on.
	closesTo bool
	err      error
}

func newOutput(pipe *os.File, to int, observe func([]byte)) *output {
	return &output{pipe: pipe, from: int(pipe.Fd()), to: to, observe: observe, write: WriteAll}
}

// move passes on what is ready. If our reader is gone it closes the pipe, so the
// command gets the SIGPIPE that it would have got outside.
func (o *output) move() int {
	defer writing()()
	n, err := 0, io.EOF
	if pending(o.from) > 0 {
		n, err = o.transfer()
	}
	if n >= bufferSize && !o.grown {
		o.grown = true
		_, _ = unix.FcntlInt(uintptr(o.from), unix.F_SETPIPE_SZ, floodPipeSize)
	}
	if err = retry(err, o.to, unix.POLLOUT); err != nil {
		if !errors.Is(err, io.EOF) && !errors.Is(err, unix.EPIPE) {
			o.err = fmt.Errorf("write the command's output: %w", err)
		}
		_ = o.pipe.Close()
		if o.from = -1; o.closesTo {
			_ = unix.Close(o.to)
		}
	}
	return max(n, 0)
}

func (o *output) transfer() (int, error) {
	if (o.observe == nil || o.grown && o.floodUnseen) && typeOf(o.to) == unix.S_IFIFO {
		n, err := unix.Splice(o.from, nil, o.to, nil, floodPipeSize, 0)
		return int(n), err
	}
	if o.buffer == nil {
		o.buffer = make([]byte, bufferSize)
	}
	data := ReadSome(o.from, o.buffer)
	if o.observe != nil && (!o.grown || !o.floodUnseen) {
		o.observe(data)
	}
	return len(data), o.write(o.to, data)
}
