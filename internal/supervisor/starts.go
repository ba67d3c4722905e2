package supervisor

import (
	"cmp"
	"errors"
	"os"
	"slices"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/wire"
)

// serveStart serves a Start frame, as opencode-pty-client sends without options. `opty run`
// sends a Request, which goes to serveRun.
func (s *supervisor) serveStart(c *connection) error {
	start, dir, err := wire.ParseStart(c.request)
	if err != nil {
		return err
	}
	workdir, err := session.Locate(dir)
	if err != nil {
		return err
	}
	launch := &api.Launch{Argv: start.Argv, TimeoutMs: int64(start.RuntimeSeconds) * 1000}
	launch.Project = workdir.Path
	started, notices, err := s.launch(c, session.Request{Launch: launch, Dir: dir, Attached: true, Quiet: true})
	if status := session.ExitStatus(err); status != 0 {
		return c.sendExit(wire.Exit{Result: wire.ResultExitCode, ExecMainCode: wire.CodeExited, ExecMainStatus: status, Notices: []string{printable.Text(err.Error())}})
	}
	if err != nil {
		return err
	}
	return c.relay(started, notices)
}

func (s *supervisor) serveRun(c *connection, launch *api.Launch) error {
	started, err := s.launchAndReply(c, launch, true)
	if started == nil {
		return err
	}
	if launch.JobControl {
		defer c.mirror(started)()
	}
	return c.relay(started, nil)
}

func (s *supervisor) serveBackground(c *connection, launch *api.Launch) error {
	if launch.Pipes {
		return errors.New("a background session needs a terminal, to keep its output")
	}
	if len(launch.ExtraPipes) > 0 || launch.JobControl {
		return errors.New("extraPipes and jobControl need a client that stays with the session")
	}
	_, err := s.launchAndReply(c, launch, false)
	return err
}

// launchAndReply returns a nil session if none began.
func (s *supervisor) launchAndReply(c *connection, launch *api.Launch, attached bool) (*session.Session, error) {
	dir, err := c.Directory()
	if err != nil {
		return nil, err
	}
	started, notices, err := s.launch(c, session.Request{Launch: launch, Dir: dir, Attached: attached})
	if status := session.ExitStatus(err); status != 0 {
		return nil, c.reply(api.Started{ExecStatus: status, Notices: append(notices, printable.Text(err.Error()))})
	}
	if err != nil {
		return nil, err
	}
	reply := api.Started{ID: started.ID, Notices: append(notices, started.EarlierWarnings()...), Clipboard: started.Policy.Clipboard}
	// The client relays the pipes itself, so their data never passes through here.
	var pipes []*os.File
	if launch.Pipes {
		pipes = []*os.File{started.Stdio.Stdin, started.Stdio.Stdout, started.Stdio.Stderr}
	}
	defer wire.Frame{Files: slices.Concat(pipes, started.ExtraPipes)}.CloseFiles()
	if err = c.reply(reply, pipes...); err == nil {
		started.Dismiss(reply.Notices)
	}
	for _, pipe := range started.ExtraPipes {
		err = cmp.Or(err, c.reply(api.None{}, pipe))
	}
	return started, err
}

// launch hands a request down, through its agent if it has one. A launch that is kept
// waiting is given up when the client leaves, or the supervisor shuts down.
func (s *supervisor) launch(c *connection, request session.Request) (*session.Session, []string, error) {
	ctx, stop := c.untilClosed(s.ctx)
	defer stop()
	request.Caller, request.Received = c, c.received
	if request.AgentToken != "" {
		return s.agents.Launch(ctx, request)
	}
	return s.sessions.Launch(ctx, request)
}
