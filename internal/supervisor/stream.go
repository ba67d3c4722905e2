package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/wire"
)

// serveStart serves a client that speaks only Start and Input.
func (s *supervisor) serveStart(c *client) error {
	start, dir, err := wire.ParseStart(c.request)
	if err != nil {
		return err
	}
	place, err := locate(dir)
	if err != nil {
		return err
	}
	launch := &api.Launch{Argv: start.Argv, TimeoutMs: int64(start.RuntimeSeconds) * 1000}
	launch.Project = place.path
	n, notices, err := s.launch(order{Launch: launch, client: c, dir: dir, held: true, quiet: true})
	if status := execStatus(err); status != 0 {
		s.logUnexecuted(c, err)
		return c.sendExit(wire.Exit{Result: wire.ResultExitCode, ExecMainCode: wire.CodeExited, ExecMainStatus: status, Notices: printableAll([]string{err.Error()})})
	}
	if err != nil {
		return err
	}
	return c.hold(n, printableAll(notices))
}

func (s *supervisor) serveRun(c *client, launch *api.Launch) error {
	n, err := s.launchFor(c, launch, true)
	if n == nil {
		return err
	}
	return c.hold(n, nil)
}

func (s *supervisor) serveBackground(c *client, launch *api.Launch) error {
	if launch.Pipes {
		return errors.New("a background session needs a terminal, to keep its output")
	}
	_, err := s.launchFor(c, launch, false)
	return err
}

// launchFor launches and replies. The session is nil if none began.
func (s *supervisor) launchFor(c *client, launch *api.Launch, held bool) (*session, error) {
	dir, _, _, err := c.request.Directory()
	if err != nil {
		return nil, err
	}
	o := order{Launch: launch, client: c, dir: dir, held: held}
	if launch.Host != "" {
		if o.owner, err = s.hosts.owner(launch.Host, shellOwner); err != nil {
			return nil, err
		}
	}
	n, notices, err := s.launch(o)
	if status := execStatus(err); status != 0 {
		s.logUnexecuted(c, err)
		return nil, c.reply(api.Started{ExecStatus: status, Notices: printableAll(append(notices, err.Error()))})
	}
	if err != nil {
		return nil, err
	}
	started := api.Started{ID: n.id, Notices: printableAll(notices), Clipboard: n.policy.Clipboard}
	if !launch.Pipes {
		return n, c.reply(started)
	}
	// The client relays the pipes itself, so their data never passes through here.
	pipes := []*os.File{n.stdio.Stdin, n.stdio.Stdout, n.stdio.Stderr}
	defer wire.Frame{Files: pipes}.CloseFiles()
	return n, c.reply(started, pipes...)
}

func (s *supervisor) logUnexecuted(c *client, err error) {
	s.log.Info("exit", append(c.logAttrs(), "result", wire.ResultExitCode, "status", execStatus(err), "reason", err)...)
}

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

// serveAttach shows a session's terminal to one more client, who can leave at
// any time, and who holds nobody up.
func (s *supervisor) serveAttach(c *client, attach *api.Attach) error {
	n, err := s.findConsole(attach.ID)
	if err != nil {
		return err
	}
	controlled := n
	if attach.ReadOnly {
		controlled = nil
	} else {
		n.console.Resize(attach.Cols, attach.Rows)
	}
	if err := c.reply(api.Attached{Clipboard: n.policy.Clipboard}); err != nil {
		return err
	}

	ctx, leave := context.WithCancelCause(context.Background())
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		leave(c.obey(controlled))
	}()
	defer c.stopListening(listening)

	for watcher := n.console.Watch(); ; {
		output, err := watcher.Next(ctx)
		if errors.Is(err, io.EOF) {
			<-n.ended
			return c.sendEnd(n, nil)
		}
		if cmp.Or(err, ctx.Err()) != nil || c.Write(wire.TypeOutput, output) != nil {
			if cause := context.Cause(ctx); errors.Is(cause, wire.ErrMalformed) {
				return cause
			}
			return nil
		}
	}
}
