package relay

import (
	"cmp"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/wire"
)

const shortCommandMs = 3

// Pipes relays a session that has three pipes instead of a terminal.
type Pipes struct {
	Conn *client.Conn
	ID   string
	Ends []*os.File
	// Merged says that the command's stderr is its stdout.
	Merged bool
	// Job says that the session was started with job control.
	Job bool
	// Observe sees what goes to stderr, and the start of stdout.
	Observe func([]byte)
	Hints   *Hints

	// suspending says that we have passed SIGTSTP on, so the rest of our job has had it.
	suspending atomic.Bool
}

// Run relays until the session ends.
func (p *Pipes) Run() (exit wire.Exit, err error) {
	if len(p.Ends) != 3 {
		return wire.Exit{}, fmt.Errorf("%w: %d pipes instead of 3", wire.ErrMalformed, len(p.Ends))
	}
	defer runtime.KeepAlive(p.Ends)
	input := feed(stdin, p.Ends[stdin])
	outputs := outputs{newOutput(p.Ends[stdout], stdout, p.Observe), newOutput(p.Ends[stderr], stderr, p.Observe)}
	if outputs[1].write = p.Hints.write; p.Merged {
		outputs[0].write = p.Hints.write
	} else {
		outputs[0].floodUnseen = true
	}
	relay := func() (wire.Exit, error) {
		return followStops(p.ID, func() (wire.Exit, error) {
			outputs.moveUntil(p.Conn.FD)
			exit, err := p.Conn.Stream(func([]byte) error { return nil })
			failed := outputs.drain()
			return exit, cmp.Or(err, failed)
		}, func(sig unix.Signal) {
			// An editor sends SIGTSTP to its own process group, which outside would be ours.
			stopBy(sig, !p.suspending.Swap(false) && sig == unix.SIGTSTP)
		})
	}
	// The first decoding of a type is slow, and now there is time for it.
	_ = exit.UnmarshalBinary([]byte(`{"protections":{}}`))
	// Catching signals takes three threads, and longer than a short command runs.
	// Until then a signal ends this process, and with it the session.
	if p.endsSoon() {
		exit, err = relay()
	} else {
		exit, err = attend(catch(), p.forward, relay)
	}
	return exit, cmp.Or(err, input.finish())
}

// endsSoon goes by the type of the next frame, since a command that stops may go on for long.
func (p *Pipes) endsSoon() bool {
	const typeAt = 5
	var header [typeAt + 1]byte
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.Conn.FD), Events: unix.POLLIN}}, shortCommandMs); n <= 0 || !p.Job {
		return n > 0
	}
	_, _, _ = unix.Recvfrom(p.Conn.FD, header[:], unix.MSG_PEEK)
	return wire.Type(header[typeAt]) != wire.TypeStopped
}

// forward passes a signal on. Without job control, SIGTSTP would not stop the command.
func (p *Pipes) forward(sig unix.Signal) {
	send := func(sig unix.Signal) { _ = p.Conn.Write(wire.TypeSignal, []byte{byte(sig)}) }
	if sig == unix.SIGTSTP {
		p.suspending.Store(true)
	}
	if sig != unix.SIGTSTP || p.Job {
		send(sig)
		return
	}
	send(unix.SIGSTOP)
	stopBy(unix.SIGSTOP, false)
	send(unix.SIGCONT)
}
