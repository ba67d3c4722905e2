package console

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/terminal"
)

const (
	// MaxWrite is the most that one Send takes, in bytes.
	MaxWrite = 65536
	// maxQueued is how much may wait for a command that is not reading.
	maxQueued = 2 * MaxWrite
	// maxLine is what the kernel keeps of a line in canonical mode.
	maxLine = 4095
)

var (
	errEnded    = errors.New("the session has ended, so it takes no input")
	errLongLine = fmt.Errorf("the command reads its terminal line by line, and the kernel keeps only %d bytes of a line; use shorter lines, or a file", maxLine)
)

type input struct {
	ended atomic.Bool

	mu sync.Mutex
	// queue waits for the command to read. While it is not empty a goroutine
	// writes it, and closes emptied when done.
	queue   []byte
	emptied chan struct{}
	// line is the length of the unfinished line that has been typed.
	line      int
	lastInput terminal.Mark
}

// CheckSize fails for data that is too much for one Send.
func CheckSize(data []byte) error {
	if len(data) > MaxWrite {
		return fmt.Errorf("%d bytes are over the UTF-8 byte limit of %d for one write", len(data), MaxWrite)
	}
	return nil
}

// Send accepts all of data or none of it, and never waits.
func (c *Console) Send(data []byte) error {
	if err := CheckSize(data); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ended.Load() {
		return errEnded
	}
	if len(c.queue)+len(data) > maxQueued {
		return fmt.Errorf("nothing was sent: the command is not reading its input, and %d bytes are still waiting", len(c.queue))
	}
	line, err := c.measure(data)
	if err != nil {
		return fmt.Errorf("nothing was sent: %w", err)
	}
	c.line, c.lastInput = line, c.Mark()
	c.write(data)
	return nil
}

// Type is for a stream of keys, which cannot be refused. If room is not nil, the
// caller must wait for it before typing more. An error says what the kernel drops.
func (c *Console) Type(data []byte) (room <-chan struct{}, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.line, err = c.measure(data)
	if c.write(data); len(c.queue) > MaxWrite {
		room = c.emptied
	}
	return room, err
}

// LastInput returns where the output stood at the last Send.
func (c *Console) LastInput() terminal.Mark {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastInput
}

func (c *Console) answer(reply []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) < MaxWrite {
		c.write(reply)
	}
}

// measure returns the length of the unfinished line after data, and an error if
// the kernel would cut a line.
func (c *Console) measure(data []byte) (line int, err error) {
	line, longest := c.line, 0
	for _, b := range data {
		switch line++; b {
		case '\n', '\r', 'C' - '@', 'D' - '@', 'U' - '@':
			line = 0
		}
		longest = max(longest, line)
	}
	if longest <= maxLine {
		return line, nil
	}
	var mode *unix.Termios
	_ = c.raw.Control(func(fd uintptr) { mode, _ = unix.IoctlGetTermios(int(fd), unix.TCGETS) })
	if mode == nil || mode.Lflag&unix.ICANON == 0 {
		return 0, nil
	}
	return line, errLongLine
}

// write needs the lock. It queues what the terminal does not take at once.
func (c *Console) write(data []byte) {
	if len(c.queue) == 0 {
		_ = c.raw.Control(func(fd uintptr) {
			n, _ := unix.Write(int(fd), data)
			data = data[max(n, 0):]
		})
		if len(data) == 0 {
			return
		}
		c.emptied = make(chan struct{})
		go c.flush()
	}
	c.queue = append(c.queue, data...)
}

func (c *Console) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 {
		next := c.queue[:min(len(c.queue), 4096)]
		c.mu.Unlock()
		n, err := c.master.Write(next)
		c.mu.Lock()
		if err != nil {
			break
		}
		c.queue = c.queue[n:]
	}
	c.queue = nil
	close(c.emptied)
}
