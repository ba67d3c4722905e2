package supervisor

import (
	"errors"
	"os"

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
	n, notices, err := s.launch(order{Launch: launch, caller: c.caller, dir: dir, held: true, quiet: true})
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
	dir, err := c.request.Directory()
	if err != nil {
		return nil, err
	}
	o := order{Launch: launch, caller: c.caller, dir: dir, held: held}
	if launch.Host != "" {
		owner, err := s.hosts.owner(launch.Host, shellOwner)
		if err != nil {
			return nil, err
		}
		o.lifetime, o.readOnlyDir = owner.ctx, owner.host.dir.readOnlyDir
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
