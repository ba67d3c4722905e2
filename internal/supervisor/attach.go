package supervisor

import (
	"cmp"
	"context"
	"errors"
	"io"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/wire"
)

// serveAttach shows a session's terminal to one more client, who can leave at
// any time, and who holds nobody up.
func (s *supervisor) serveAttach(c *connection, attach *api.Attach) error {
	watched, err := s.sessions.Find(attach.ID)
	if err == nil {
		err = watched.CheckTerminal()
	}
	if err != nil {
		return err
	}
	controlled := watched
	if attach.ReadOnly {
		controlled = nil
	} else {
		watched.Console.Resize(attach.Cols, attach.Rows)
	}
	if err := c.reply(api.Attached{Clipboard: watched.Policy.Clipboard}); err != nil {
		return err
	}

	ctx, leave := context.WithCancelCause(context.Background())
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		leave(c.obey(controlled))
	}()
	defer c.stopListening(listening)

	for watcher := watched.Console.Watch(); ; {
		output, err := watcher.Next(ctx)
		if errors.Is(err, io.EOF) {
			return c.sendEnd(watched, nil)
		}
		if cmp.Or(err, ctx.Err()) != nil || c.Write(wire.TypeOutput, output) != nil {
			if cause := context.Cause(ctx); errors.Is(cause, wire.ErrMalformed) {
				return cause
			}
			return nil
		}
	}
}
