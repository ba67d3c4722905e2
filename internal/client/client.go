// Package client talks to a supervisor, and starts one when need be.
package client

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/wire"
)

// ErrNoSupervisor means that nobody listens on the socket.
var ErrNoSupervisor = errors.New("no supervisor is running")

// errUnread means that the supervisor left without reading the request.
var errUnread = errors.New("the supervisor closed the connection")

// A Conn is a connection for one request.
type Conn struct {
	*wire.Conn
	// FD is the socket, for polling.
	FD   int
	file *os.File
	// pid is the supervisor's, or that of the service manager which made its socket.
	pid      int32
	watchdog watchdog
}

// Dial connects to this user's supervisor. With start set, it starts one if none answers.
func Dial(start bool) (*Conn, error) {
	if os.Getenv("OPTY") != "" && unix.Access("/.opty", unix.F_OK) == nil {
		return nil, errors.New("this is already inside an opty session, which cannot reach the supervisor; run the command directly, or opty outside")
	}
	path, err := socket.Path()
	if err != nil {
		return nil, err
	}
	fd, err := socket.Connect(path)
	if socket.IsAbsent(err) {
		if !start {
			return nil, ErrNoSupervisor
		}
		fd, err = startSupervisor(path)
	}
	if err != nil {
		return nil, err
	}
	return Adopt(fd)
}

// Adopt takes over a connected socket, once it is sure that our own user listens.
func Adopt(fd int) (*Conn, error) {
	cred, err := unix.GetsockoptUcred(fd, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		err = fmt.Errorf("descriptor %d is not a connected socket: %w", fd, err)
	} else if int(cred.Uid) != os.Geteuid() {
		err = fmt.Errorf("the socket is served by uid %d and you are uid %d, so nothing was sent; check OPTY_SOCKET", cred.Uid, os.Geteuid())
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "supervisor")
	return &Conn{Conn: wire.NewConn(file), FD: fd, file: file, pid: cred.Pid}, nil
}

// A Request is an operation of package api, with its parameters.
type Request struct {
	Op     string
	Params any
	// Dir, if set, goes along as the request's directory.
	Dir *os.File
	// Start says whether to start a supervisor for it.
	Start bool
	// Limit, unless zero, is the time after which a supervisor that does not answer is an error.
	Limit time.Duration
	// Meanwhile, if set, is called while the supervisor works on the request.
	Meanwhile func()
}

// Open makes the request, and returns the connection after the first reply,
// with the descriptors that came with it.
func (r Request) Open(reply any) (*Conn, []*os.File, error) {
	// A supervisor that was idle may be exiting just as we connect.
	for attempt := 1; ; attempt++ {
		conn, err := Dial(r.Start)
		if err != nil {
			return nil, nil, err
		}
		files, err := conn.Do(r, reply)
		if err == nil {
			return conn, files, nil
		}
		conn.Close()
		if !errors.Is(err, errUnread) || attempt == 3 {
			return nil, nil, err
		}
	}
}

// Call makes a request that has one reply.
func (r Request) Call(reply any) error {
	conn, _, err := r.Open(reply)
	if err == nil {
		conn.Close()
	}
	return err
}

// Do sends a request on this connection, and reads a reply.
func (c *Conn) Do(r Request, reply any) ([]*os.File, error) {
	params, err := json.Marshal(r.Params)
	if err != nil {
		return nil, err
	}
	payload, err := wire.Request{Op: r.Op, Params: params}.MarshalBinary()
	if err != nil {
		return nil, err
	}
	c.watch(r.Limit)
	if err := c.Send(wire.TypeRequest, payload, r.Dir); err != nil {
		return nil, err
	}
	if r.Meanwhile != nil {
		r.Meanwhile()
	}
	return c.Reply(reply)
}

// Send writes a request, with dir unless that is nil. If the supervisor has
// already refused us, the error is its reason.
func (c *Conn) Send(typ wire.Type, payload []byte, dir *os.File) error {
	var files []*os.File
	if dir != nil {
		files = append(files, dir)
	}
	err := c.Write(typ, payload, files...)
	if !errors.Is(err, unix.EPIPE) && !errors.Is(err, unix.ECONNRESET) {
		return err
	}
	if frame, err := c.Read(); err == nil && frame.Type == wire.TypeError {
		return errors.New(string(frame.Payload))
	}
	return cmp.Or(c.watchdog.heard(), errUnread)
}

// Reply reads the next Reply.
func (c *Conn) Reply(into any) ([]*os.File, error) {
	frame, err := c.Next()
	if err != nil {
		return nil, err
	}
	if frame.Type != wire.TypeReply {
		return nil, fmt.Errorf("%w: %v instead of a Reply", wire.ErrMalformed, frame.Type)
	}
	return frame.Files, json.Unmarshal(frame.Payload, into)
}

// ErrLost means that the connection ended before its last frame.
var ErrLost = errors.New("the supervisor went away, and its sessions with it")

// Next reads a frame, and turns an Error frame into an error.
func (c *Conn) Next() (wire.Frame, error) {
	frame, err := c.Read()
	switch stalled := c.watchdog.heard(); {
	case err != nil && stalled != nil:
		err = stalled
	case errors.Is(err, unix.ECONNRESET):
		err = lostUnread{}
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		err = ErrLost
	case err == nil && frame.Type == wire.TypeError:
		err = errors.New(string(frame.Payload))
	}
	return frame, err
}

type lostUnread struct{}

func (lostUnread) Error() string   { return ErrLost.Error() }
func (lostUnread) Unwrap() []error { return []error{ErrLost, errUnread} }

// Stopped is the error of Stream when that signal has stopped the command. Stream can
// then be called again.
type Stopped struct{ unix.Signal }

func (s Stopped) Error() string { return s.String() }

// Stream gives a session's output to show, and returns its exit record.
func (c *Conn) Stream(show func([]byte) error) (exit wire.Exit, err error) {
	for {
		frame, err := c.Next()
		switch {
		case err != nil:
			return exit, err
		case frame.Type == wire.TypeExit:
			err = exit.UnmarshalBinary(frame.Payload)
			return exit, err
		case frame.Type == wire.TypeStopped && len(frame.Payload) == 1:
			return exit, Stopped{unix.Signal(frame.Payload[0])}
		case frame.Type == wire.TypeOutput:
			if err := show(frame.Payload); err != nil {
				return exit, err
			}
		}
	}
}

// HangUp says that we will send no more. That stops a session which this
// connection holds, and cancels a wait; the last frames still arrive.
func (c *Conn) HangUp() { c.shutDown(unix.SHUT_WR) }

func (c *Conn) shutDown(how int) {
	raw, _ := c.file.SyscallConn()
	_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), how) })
}

// Ended reports whether the supervisor has ended the connection.
func (c *Conn) Ended() bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(c.FD), Events: unix.POLLRDHUP}}, 0)
	return n > 0
}

// Close ends the connection.
func (c *Conn) Close() {
	c.StopWatching()
	c.HangUp()
	_ = c.file.Close()
}

// OpenDir opens a directory to send with a request.
func OpenDir(path string) (*os.File, error) {
	fd, err := unix.Open(path, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open the directory %q: %w", path, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}
