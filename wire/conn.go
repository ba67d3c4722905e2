package wire

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxFiles bounds the descriptors of one frame.
const maxFiles = 8

// maxJoining bounds joining: the bytes of all messages in this process that have
// not arrived whole yet, beyond their first frames.
const maxJoining = 8 * maxMessage

var joining atomic.Int64

// A Conn carries frames over a connected Unix stream socket. One goroutine may
// read while any number write.
type Conn struct {
	raw syscall.RawConn

	payload   []byte
	control   []byte
	lostFiles bool

	writing sync.Mutex
}

// NewConn wraps a socket, which the caller still owns: deadlines and Close go
// to the file.
func NewConn(socket *os.File) *Conn {
	raw, _ := socket.SyscallConn() // fails for a nil file only
	return &Conn{raw: raw, control: make([]byte, unix.CmsgSpace(4*maxFiles))}
}

// Read returns the next frame, whose payload is valid until the next call. The
// error is io.EOF only between frames. If it is EMFILE, the frame was dropped
// for lack of descriptors, and the next one can be read.
func (c *Conn) Read() (Frame, error) {
	if cap(c.payload) > 2*maxPayload {
		c.payload = nil
	}
	frame := Frame{Payload: c.payload[:0]}
	more, err := c.readPart(&frame)
	if more && err == nil {
		err = c.readRest(&frame)
	}
	if err != nil {
		frame.CloseFiles()
		return Frame{}, err
	}
	c.payload = frame.Payload
	if c.lostFiles {
		c.lostFiles = false
		frame.CloseFiles()
		return Frame{}, fmt.Errorf("receive a descriptor: %w", unix.EMFILE)
	}
	return frame, nil
}

func (c *Conn) readRest(frame *Frame) (err error) {
	var charged int64
	defer func() { joining.Add(-charged) }()
	for more := true; more && err == nil; {
		if charged += maxPayload; joining.Add(maxPayload) > maxJoining {
			return errors.New("too many long messages are arriving at once")
		}
		more, err = c.readPart(frame)
	}
	return err
}

func (c *Conn) readPart(frame *Frame) (more bool, err error) {
	var raw [headerSize]byte
	if err := c.fill(raw[:], frame); err != nil {
		return false, err
	}
	h, err := parseHeader(&raw)
	start := len(frame.Payload)
	switch {
	case err != nil:
		return false, err
	case frame.Type != 0 && h.typ != frame.Type:
		return false, malformed("%v in the middle of %v", h.typ, frame.Type)
	case start+h.length > maxMessage:
		return false, malformed("%v is over the limit of %d bytes", h.typ, maxMessage)
	}
	frame.Type = h.typ
	frame.Payload = slices.Grow(frame.Payload, h.length)[:start+h.length]
	return h.more, c.fill(frame.Payload[start:], frame)
}

// fill never reads ahead, so descriptors land on the frame they were sent with.
func (c *Conn) fill(p []byte, frame *Frame) error {
	for got := 0; got < len(p); {
		var n, controlLen, flags int
		var errno error
		err := c.raw.Read(func(fd uintptr) bool {
			for errno = unix.EINTR; errors.Is(errno, unix.EINTR); {
				n, controlLen, flags, _, errno = unix.Recvmsg(int(fd), p[got:], c.control, unix.MSG_CMSG_CLOEXEC)
			}
			return !errors.Is(errno, unix.EAGAIN)
		})
		if err != nil || errno != nil {
			return cmp.Or(err, errno)
		}
		frame.Files = appendFiles(frame.Files, c.control[:controlLen])
		truncated := flags&unix.MSG_CTRUNC != 0
		switch {
		case len(frame.Files) > maxFiles, truncated && len(frame.Files) == maxFiles:
			return malformed("too many descriptors")
		case truncated:
			c.lostFiles = true
		case n == 0 && got == 0 && frame.Type == 0:
			return io.EOF
		case n == 0:
			return fmt.Errorf("%w: a frame is missing bytes: %w", ErrMalformed, io.ErrUnexpectedEOF)
		}
		got += n
	}
	return nil
}

func appendFiles(files []*os.File, control []byte) []*os.File {
	messages, _ := unix.ParseSocketControlMessage(control) // written by the kernel
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			files = append(files, os.NewFile(uintptr(fd), "received"))
		}
	}
	return files
}

// Write sends one message, with copies of files attached to its first byte.
func (c *Conn) Write(typ Type, payload []byte, files ...*os.File) error {
	if !typ.known() || len(payload) > types[typ].limit {
		return malformed("%v of %d bytes is over the limit", typ, len(payload))
	}
	control, err := rights(files)
	if err != nil {
		return err
	}
	defer runtime.KeepAlive(files)

	c.writing.Lock()
	defer c.writing.Unlock()
	for {
		n := min(len(payload), maxPayload)
		h := header{typ, n < len(payload), n}
		if err := c.send(h.append(make([]byte, 0, headerSize)), payload[:n], control); err != nil || !h.more {
			return err
		}
		payload, control = payload[n:], nil
	}
}

// WriteError sends an Error frame, making the message valid UTF-8 that fits.
func (c *Conn) WriteError(message string) error {
	return c.Write(TypeError, []byte(clip(message, maxText)))
}

func (c *Conn) send(head, body, control []byte) error {
	var errno error
	err := c.raw.Write(func(fd uintptr) bool {
		for len(head)+len(body) > 0 {
			var n int
			n, errno = unix.SendmsgBuffers(int(fd), [][]byte{head, body}, control, nil, unix.MSG_NOSIGNAL)
			if errors.Is(errno, unix.EINTR) {
				continue
			}
			if errno != nil {
				return !errors.Is(errno, unix.EAGAIN)
			}
			fromHead := min(n, len(head))
			head, body, control = head[fromHead:], body[n-fromHead:], nil
		}
		return true
	})
	return cmp.Or(err, errno)
}

// rights avoids File.Fd, which would switch a descriptor to blocking mode.
func rights(files []*os.File) ([]byte, error) {
	if len(files) == 0 {
		return nil, nil
	}
	fds := make([]int, len(files))
	for i, file := range files {
		raw, err := file.SyscallConn()
		if err == nil {
			err = raw.Control(func(fd uintptr) { fds[i] = int(fd) })
		}
		if err != nil {
			return nil, fmt.Errorf("attach a descriptor: %w", err)
		}
	}
	return unix.UnixRights(fds...), nil
}

// clip returns valid UTF-8 of at most limit bytes.
func clip(s string, limit int) string {
	s = strings.ToValidUTF8(s, "\uFFFD")
	return strings.ToValidUTF8(s[:min(len(s), limit)], "")
}
