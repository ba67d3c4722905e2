// Package console drives the master side of a session's PTY: output goes to a
// terminal.Terminal, and input is queued so that nobody blocks on a command
// that does not read.
package console

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/terminal"
	"opencode-pty-supervisor/wire"
)

// maxDrain is far more than a PTY buffers. It bounds the last read if a process
// of another session was handed the terminal and keeps writing.
const maxDrain = 1 << 20

// buffers are held only while there is output, so an idle session has none.
var buffers = sync.Pool{New: func() any { return new([wire.MaxData]byte) }}

// A Console owns a PTY master.
type Console struct {
	*terminal.Terminal
	master *os.File
	raw    syscall.RawConn
	input

	// reading keeps the pieces of output in order.
	reading sync.Mutex
}

// New takes over a non-blocking master. With answer set, the console answers the
// queries that a real terminal would.
func New(master *os.File, cols, rows uint16, answer bool) *Console {
	c := &Console{master: master}
	c.raw, _ = master.SyscallConn()
	var reply func([]byte)
	if answer {
		reply = c.answer
	}
	c.Terminal = terminal.New(int(cols), int(rows), reply)
	return c
}

// Pump reads the output until End, and then what is left. It also gives each
// piece to sink, if set, which may block. Afterwards the PTY is closed.
func (c *Console) Pump(sink func([]byte)) {
	_ = c.raw.Read(func(fd uintptr) bool {
		for {
			if _, err := c.transfer(int(fd), sink); err != nil || c.ended.Load() {
				return !errors.Is(err, unix.EAGAIN)
			}
		}
	})
	c.Flush(sink)
	_ = c.master.Close() // waits for any other Flush
	c.Close()
}

// Flush returns once all that has been written so far has gone to sink, or to that of Pump.
func (c *Console) Flush(sink func([]byte)) {
	_ = c.raw.Control(func(fd uintptr) {
		for total := 0; total < maxDrain; {
			n, err := c.transfer(int(fd), sink)
			if total += n; err != nil {
				return
			}
		}
	})
}

// transfer moves what the PTY has, up to one frame's worth. A PTY gives 4 KiB
// at a time, and passing each on by itself would cost more than reading it.
func (c *Console) transfer(fd int, sink func([]byte)) (n int, err error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	buffer, _ := buffers.Get().(*[wire.MaxData]byte)
	defer buffers.Put(buffer)
	for n < len(buffer) && (err == nil || errors.Is(err, unix.EINTR)) {
		var got int
		if got, err = unix.Read(fd, buffer[n:]); got == 0 {
			err = unix.EIO
		}
		n += max(got, 0)
	}
	if n > 0 {
		if sink != nil {
			sink(buffer[:n])
		}
		c.Write(buffer[:n])
	}
	return n, err
}

// End says that the session's processes are gone, so no more output will come.
func (c *Console) End() {
	c.ended.Store(true)
	_ = c.master.SetDeadline(time.Now())
}

// Resize changes the terminal's size, unless that is zero.
func (c *Console) Resize(cols, rows uint16) {
	if cols == 0 || rows == 0 || c.ended.Load() {
		return
	}
	c.Terminal.Resize(int(cols), int(rows))
	_ = c.raw.Control(func(fd uintptr) {
		_ = unix.IoctlSetWinsize(int(fd), unix.TIOCSWINSZ, &unix.Winsize{Col: cols, Row: rows})
	})
}
