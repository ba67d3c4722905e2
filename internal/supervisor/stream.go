package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/wire"
)

// hold ties the session to the connection until the exit has been sent. Output
// is read only as fast as the client takes it.
func (c *client) hold(n *session, notices []string) error {
	c.request.CloseFiles()
	violation := make(chan error, 1)
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		if err := c.obey(n); errors.Is(err, wire.ErrMalformed) {
			violation <- err
		}
		n.stop()
	}()
	defer c.stopListening(listening)

	if n.console != nil {
		n.console.Pump(func(output []byte) {
			if c.Write(wire.TypeOutput, output) != nil {
				n.stop()
			}
		})
	}
	<-n.ended
	select {
	case err := <-violation:
		return err
	default:
		return c.sendEnd(n, notices)
	}
}

// stopListening waits for the goroutine that reads from the client.
func (c *client) stopListening(listening <-chan struct{}) {
	for {
		_ = c.socket.SetReadDeadline(time.Now())
		select {
		case <-listening:
			return
		case <-time.After(time.Millisecond): // it may have been clearing the deadline
		}
	}
}

func (c *client) sendEnd(n *session, notices []string) error {
	exit := n.exit
	exit.Notices = append(exit.Notices[:len(exit.Notices):len(exit.Notices)], notices...)
	if n.err != nil {
		_ = c.WriteError(strings.Join(append([]string{n.err.Error()}, exit.Notices...), ". "))
		return nil
	}
	return c.sendExit(exit)
}

func (c *client) sendExit(exit wire.Exit) error {
	payload, err := exit.MarshalBinary()
	if err == nil {
		_ = c.Write(wire.TypeExit, payload)
	}
	return err
}

// obey applies the client's frames to the session until it stops sending. With a
// nil session it only checks them.
func (c *client) obey(n *session) error {
	for {
		frame, err := c.Read()
		if err != nil {
			return err
		}
		frame.CloseFiles()
		var size wire.Resize
		switch {
		case len(frame.Files) > 0:
			err = fmt.Errorf("%w: %v takes no descriptor", wire.ErrMalformed, frame.Type)
		case frame.Type != wire.TypeInput && frame.Type != wire.TypeResize && frame.Type != wire.TypeSignal:
			err = fmt.Errorf("%w: %v cannot be sent to a running session", wire.ErrMalformed, frame.Type)
		case n == nil:
		case frame.Type == wire.TypeSignal:
			err = n.signal(frame.Payload)
		case n.console == nil:
			err = fmt.Errorf("%w: %v needs a terminal, and this session has pipes", wire.ErrMalformed, frame.Type)
		case frame.Type == wire.TypeInput:
			err = c.typeInto(n, frame.Payload)
		default:
			if err = size.UnmarshalBinary(frame.Payload); err == nil {
				n.console.Resize(size.Cols, size.Rows)
			}
		}
		if err != nil {
			return err
		}
	}
}

func (n *session) signal(payload []byte) error {
	if len(payload) != 1 || payload[0] == 0 || payload[0] > 64 {
		return fmt.Errorf("%w: Signal takes one number from 1 to 64", wire.ErrMalformed)
	}
	n.box.launcher.Signal(unix.Signal(payload[0]))
	return nil
}

// typeInto holds the client back while the command is not reading, but still
// notices if it hangs up.
func (c *client) typeInto(n *session, input []byte) error {
	room, err := n.console.Type(input)
	if err != nil {
		n.notify("input was cut: " + err.Error())
	}
	if room == nil {
		return nil
	}
	ctx, stop := c.untilHangUp(context.Background())
	defer stop()
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return io.EOF
	}
}
