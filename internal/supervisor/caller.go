package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/wire"
)

// This file is a connection as packages session and agent see it: their Caller.

// patience is how long a launch runs before anyone watches whether its client has left.
const patience = 100 * time.Millisecond

const maxLoggedCommand = 1000

func (c *connection) Recheck() error { return c.peer.Recheck() }

func (c *connection) Directory() (*os.File, error) { return c.request.Directory() }

func (c *connection) Identify(project string, argv []string) []any {
	c.project, c.argv = project, argv
	return c.logAttrs()
}

// logAttrs never includes input or the environment.
func (c *connection) logAttrs() []any {
	return []any{
		slog.Group("peer", "pid", c.peer.PID, "uid", c.peer.UID, "gid", c.peer.GID),
		"project", printable.Text(c.project),
		"command", printable.Clip(printable.Command(c.argv), maxLoggedCommand),
	}
}

// Confirm sends an ask, and waits for the confirm that permits it.
func (c *connection) Confirm(ctx context.Context, ask api.Ask) error {
	if err := c.reply(api.ToolReply{Ask: &ask}); err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = c.socket.SetReadDeadline(time.Now()) })()
	frame, err := c.Read()
	frame.CloseFiles()
	if errors.Is(err, io.EOF) {
		err = errors.New("the agent did not permit it")
	}
	if err = cmp.Or(context.Cause(ctx), err); err != nil {
		return err
	}
	var request wire.Request
	if frame.Type != wire.TypeRequest || request.UnmarshalBinary(frame.Payload) != nil || request.Op != api.OpConfirm {
		return fmt.Errorf("%w: only confirm can follow an ask", wire.ErrMalformed)
	}
	return nil
}

// UntilHangUp returns a context that ends when the client stops sending, even
// with frames unread. Nothing may read from the client until stop has returned.
func (c *connection) UntilHangUp(parent context.Context) (ctx context.Context, stop func()) {
	ctx, cancel := context.WithCancel(parent)
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer cancel()
		raw, _ := c.socket.SyscallConn()
		_ = raw.Read(func(fd uintptr) bool {
			n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLRDHUP}}, 0)
			return n > 0
		})
	}()
	return ctx, func() {
		_ = c.socket.SetReadDeadline(time.Now())
		<-done
		_ = c.socket.SetReadDeadline(time.Time{})
	}
}

// untilClosed returns a context that ends when the client has closed the connection. A
// client that has only stopped sending still awaits its exit. The socket is polled, and
// only once patience has passed. So a quick request needs no goroutine, and can still read.
func (c *connection) untilClosed(parent context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(parent)
	first := time.AfterFunc(patience, func() {
		for ticks := time.Tick(patience); !c.isClosed(); {
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
		cancel(errors.New("the client has left"))
	})
	return ctx, func() {
		first.Stop()
		cancel(nil)
	}
}

func (c *connection) isClosed() bool {
	state := []unix.PollFd{{}}
	raw, _ := c.socket.SyscallConn()
	err := raw.Control(func(fd uintptr) {
		state[0].Fd = int32(fd)
		_, _ = unix.Poll(state, 0)
	})
	return err != nil || state[0].Revents&unix.POLLHUP != 0
}
