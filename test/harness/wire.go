package harness

import (
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/wire"
)

// A Peer is the test process as a client of the world's supervisor.
type Peer struct {
	*wire.Conn
	Socket *os.File
	t      testing.TB
}

// Dial connects to a supervisor that is already running.
func (e *Env) Dial() *Peer {
	e.T.Helper()
	fd, err := socket.Connect(e.Socket)
	Must(e.T, err)
	Must(e.T, syscall.SetNonblock(fd, true))
	file := os.NewFile(uintptr(fd), "supervisor")
	Must(e.T, file.SetDeadline(time.Now().Add(patience)))
	e.T.Cleanup(func() { _ = file.Close() })
	return &Peer{wire.NewConn(file), file, e.T}
}

// Open opens a directory or file until the test ends.
func (e *Env) Open(name string) *os.File {
	e.T.Helper()
	file, err := os.Open(e.Path(name))
	Must(e.T, err)
	e.T.Cleanup(func() { _ = file.Close() })
	return file
}

// StartFor returns a Start that matches dir.
func StartFor(t testing.TB, dir *os.File, argv ...string) wire.Start {
	t.Helper()
	var stat syscall.Stat_t
	Must(t, syscall.Fstat(int(dir.Fd()), &stat))
	return wire.Start{Device: stat.Dev, Inode: stat.Ino, Argv: argv}
}

// Start sends a Start for a shell script.
func (p *Peer) Start(dir *os.File, script string) *Peer {
	p.t.Helper()
	return p.Send(StartFor(p.t, dir, "sh", "-c", script), dir)
}

// Send sends a Start with any descriptors.
func (p *Peer) Send(start wire.Start, files ...*os.File) *Peer {
	p.t.Helper()
	payload, err := start.MarshalBinary()
	Must(p.t, err)
	Must(p.t, p.Write(wire.TypeStart, payload, files...))
	return p
}

// HangUp shuts down the write side.
func (p *Peer) HangUp() {
	raw, _ := p.Socket.SyscallConn()
	Must(p.t, raw.Control(func(fd uintptr) { _ = syscall.Shutdown(int(fd), syscall.SHUT_WR) }))
}

// Await reads output until it holds text.
func (p *Peer) Await(text string) {
	p.t.Helper()
	for output := ""; !strings.Contains(output, text); {
		frame, err := p.Read()
		if Must(p.t, err); frame.Type != wire.TypeOutput {
			p.t.Fatalf("got %v %s after %q, while waiting for %q", frame.Type, frame.Payload, output, text)
		}
		output += string(frame.Payload)
	}
}

// An Ending is what a connection carried: output, and then an exit or an error.
type Ending struct {
	Output, Error string
	wire.Exit
}

// Finish reads to the last frame, and checks that it is the last.
func (p *Peer) Finish() (ending Ending) {
	p.t.Helper()
	var output strings.Builder
	frame, err := p.Read()
	for ; err == nil && frame.Type == wire.TypeOutput; frame, err = p.Read() {
		output.Write(frame.Payload)
	}
	Must(p.t, err)
	if ending.Output = output.String(); frame.Type == wire.TypeError {
		ending.Error = string(frame.Payload)
	} else {
		Equal(p.t, frame.Type, wire.TypeExit)
		Must(p.t, ending.UnmarshalBinary(frame.Payload))
	}
	if frame, err = p.Read(); err == nil {
		p.t.Fatalf("%v came after the last frame", frame.Type)
	}
	return ending
}
