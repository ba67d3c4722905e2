package relay

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/wire"
)

const (
	shortCommandMs = 3
	bufferSize     = 64 << 10
	// floodPipeSize lets a busy command and this process take turns less often.
	floodPipeSize = 1 << 20
)

// Pipes relays a session's three pipes until it ends. It shows observe what goes
// to stderr.
func Pipes(conn *client.Conn, pipes []*os.File, merged bool, observe func([]byte)) (exit wire.Exit, err error) {
	if len(pipes) != 3 {
		return wire.Exit{}, fmt.Errorf("%w: %d pipes instead of 3", wire.ErrMalformed, len(pipes))
	}
	defer runtime.KeepAlive(pipes)
	input := feed(pipes[stdin])
	outputs := [2]*output{newOutput(pipes[stdout], stdout, nil), newOutput(pipes[stderr], stderr, observe)}
	if merged {
		outputs[0].observe = observe
	}
	relay := func() (wire.Exit, error) { return relayOutputs(conn, outputs) }
	// The first decoding of a type is slow, and now there is time for it.
	_ = exit.UnmarshalBinary([]byte(`{"protections":{}}`))
	// Catching signals takes three threads, and longer than a short command runs.
	// Until then a signal ends this process, and with it the session.
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(conn.FD), Events: unix.POLLIN}}, shortCommandMs); n > 0 {
		exit, err = relay()
	} else {
		exit, err = attend(catch(), func(sig unix.Signal) { forward(conn, sig) }, relay)
	}
	return exit, cmp.Or(err, input.finish())
}

// forward passes a signal on. When we are suspended, so is the command.
func forward(conn *client.Conn, sig unix.Signal) {
	send := func(sig unix.Signal) { _ = conn.Write(wire.TypeSignal, []byte{byte(sig)}) }
	if sig != unix.SIGTSTP {
		send(sig)
		return
	}
	send(unix.SIGSTOP)
	suspend()
	send(unix.SIGCONT)
}

func relayOutputs(conn *client.Conn, outputs [2]*output) (wire.Exit, error) {
	for ready := [3]unix.PollFd{}; ready[2].Revents == 0; {
		ready = [3]unix.PollFd{outputs[0].pollFd(), outputs[1].pollFd(), {Fd: int32(conn.FD), Events: unix.POLLIN}}
		_, _ = unix.Poll(ready[:], -1)
		for i, o := range outputs {
			if ready[i].Revents != 0 {
				o.move()
			}
		}
	}
	exit, err := conn.Stream(func([]byte) error { return nil })
	for _, o := range outputs {
		// No more than the pipe holds: another session may have been handed it.
		for left := pending(o.from); left > 0 && o.from >= 0; {
			left -= o.move()
		}
		err = cmp.Or(err, o.err)
	}
	return exit, err
}

// An output moves data from a session's pipe to one of our descriptors.
type output struct {
	pipe     *os.File
	from, to int // from is -1 once closed
	observe  func([]byte)
	buffer   []byte
	grown    bool
	err      error
}

func newOutput(pipe *os.File, to int, observe func([]byte)) *output {
	return &output{pipe: pipe, from: int(pipe.Fd()), to: to, observe: observe}
}

func (o *output) pollFd() unix.PollFd { return unix.PollFd{Fd: int32(o.from), Events: unix.POLLIN} }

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
		o.from = -1
	}
	return max(n, 0)
}

func (o *output) transfer() (int, error) {
	if o.buffer == nil && o.observe == nil && typeOf(o.to) == unix.S_IFIFO {
		n, err := unix.Splice(o.from, nil, o.to, nil, floodPipeSize, 0)
		return int(n), err
	}
	if o.buffer == nil {
		o.buffer = make([]byte, bufferSize)
	}
	data := ReadSome(o.from, o.buffer)
	if o.observe != nil {
		o.observe(data)
	}
	return len(data), WriteAll(o.to, data)
}
