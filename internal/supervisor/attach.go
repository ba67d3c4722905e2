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
