package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/wire"
)

// relay ties the session to the connection until the exit has been sent. Output
// is read only as fast as the client takes it.
func (c *connection) relay(s *session.Session, notices []string) error {
	c.request.CloseFiles()
	violation := make(chan error, 1)
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		if err := c.obey(s); errors.Is(err, wire.ErrMalformed) {
			violation <- err
		}
		s.Stop()
	}()
	defer c.stopListening(listening)

	if s.Console != nil {
		s.Pump(func(output []byte) {
			if c.Write(wire.TypeOutput, output) != nil {
				s.Stop()
			}
		})
	}
	<-s.Ended()
	select {
	case err := <-violation:
		return err
	default:
		return c.sendEnd(s, notices)
	}
}

// stopListening waits for the goroutine that reads from the client.
func (c *connection) stopListening(listening <-chan struct{}) {
	for {
		_ = c.socket.SetReadDeadline(time.Now())
		select {
		case <-listening:
			return
		case <-time.After(time.Millisecond): // it may have been clearing the deadline
		}
	}
}

func (c *connection) sendEnd(s *session.Session, notices []string) error {
	exit, err := s.Exit()
	exit.Notices = append(exit.Notices, notices...)
	if err != nil {
		_ = c.WriteError(strings.Join(append([]string{err.Error()}, exit.Notices...), ". "))
		return nil
	}
	payload, err := exit.MarshalBinary()
	if err == nil && c.Write(wire.TypeExit, payload) == nil {
		s.Dismiss(exit.Notices)
	}
	return err
}

func (c *connection) sendExit(exit wire.Exit) error {
	payload, err := exit.MarshalBinary()
	if err == nil {
		_ = c.Write(wire.TypeExit, payload)
	}
	return err
}

// obey applies the client's frames to the session until it stops sending. With a
// nil session it only checks them.
func (c *connection) obey(s *session.Session) error {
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
		case s == nil:
		case frame.Type == wire.TypeSignal:
			err = s.Signal(append(frame.Payload, 0)[0]) // an empty one is refused as signal 0
		case s.Console == nil:
			err = fmt.Errorf("%w: %v needs a terminal, and this session has pipes", wire.ErrMalformed, frame.Type)
		case frame.Type == wire.TypeInput:
			err = c.typeInto(s, frame.Payload)
		default:
			if err = size.UnmarshalBinary(frame.Payload); err == nil {
				s.Console.Resize(size.Cols, size.Rows)
			}
		}
		if err != nil {
			return err
		}
	}
}

// typeInto holds the client back while the command is not reading, but still
// notices if it hangs up.
func (c *connection) typeInto(s *session.Session, input []byte) error {
	room, err := s.Console.Type(input)
	if err != nil {
		s.Notify("input was cut: " + err.Error())
	}
	if room == nil {
		return nil
	}
	ctx, stop := c.UntilHangUp(context.Background())
	defer stop()
	select {
	case <-room:
		return nil
	case <-ctx.Done():
		return io.EOF
	}
}
