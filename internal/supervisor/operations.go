package supervisor

import (
	"context"
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/version"
)

// An operation serves a Request. Its error goes to the client as a refusal.
type operation func(s *supervisor, c *connection, params []byte) error

var operations = map[string]operation{
	api.OpRun:      streaming((*supervisor).serveRun),
	api.OpStart:    streaming((*supervisor).serveBackground),
	api.OpAttach:   streaming((*supervisor).serveAttach),
	api.OpList:     answering((*supervisor).list),
	api.OpSend:     onSession(send),
	api.OpRead:     onSession(read),
	api.OpScreen:   onSession(screen),
	api.OpWait:     onSession(wait),
	api.OpSignal:   onSession(signal),
	api.OpResume:   onSession(resume),
	api.OpKill:     onSession(kill),
	api.OpStatus:   answering((*supervisor).status),
	api.OpAllow:    onProject((*supervisor).allow),
	api.OpRemotes:  onProject((*supervisor).allowRemotes),
	api.OpPublish:  onProject((*supervisor).publish),
	api.OpDenials:  onProject((*supervisor).denials),
	api.OpPolicy:   onProject((*supervisor).describePolicy),
	api.OpExplain:  onProject((*supervisor).explain),
	api.OpWhy:      onProject((*supervisor).why),
	api.OpHints:    onSession(hints),
	api.OpOpen:     streaming((*supervisor).serveOpen),
	api.OpGrants:   onProject((*supervisor).grants),
	api.OpRevoke:   onProject((*supervisor).revoke),
	api.OpClean:    onProject((*supervisor).clean),
	api.OpReview:   onProject((*supervisor).review),
	api.OpSeen:     onProject((*supervisor).seen),
	api.OpAccept:   onProject((*supervisor).pinningAccepted),
	api.OpReject:   onProject((*supervisor).reject),
	api.OpHistory:  onProject((*supervisor).history),
	api.OpDiff:     onProject((*supervisor).diff),
	api.OpUndo:     onProject((*supervisor).undo),
	api.OpProgress: onProject((*supervisor).progress),
	api.OpDismiss:  onSession(dismiss),
	api.OpRegister: streaming((*supervisor).serveAgent),
	api.OpTool:     streaming((*supervisor).serveTool),
	api.OpForget:   answering((*supervisor).forget),
	api.OpShutdown: (*supervisor).shutdown,

	api.OpCheckFile:     answering((*supervisor).checkFile),
	api.OpCheckSettings: answering((*supervisor).checkSettings),
	api.OpVet:           answering((*supervisor).vet),
}

// streaming makes an operation that sends its own frames.
func streaming[P any](serve func(*supervisor, *connection, *P) error) operation {
	return func(s *supervisor, c *connection, raw []byte) error {
		params := new(P)
		if err := decode(raw, params); err != nil {
			return err
		}
		return serve(s, c, params)
	}
}

// answering makes an operation with one reply, which is given up when the
// client closes the connection.
func answering[P, R any](answer func(*supervisor, context.Context, P) (R, error)) operation {
	return streaming(func(s *supervisor, c *connection, params *P) error {
		ctx, stop := c.UntilHangUp(context.Background())
		defer stop()
		result, err := answer(s, ctx, *params)
		if errors.Is(err, context.Canceled) {
			return nil
		}
		if err != nil {
			return err
		}
		return c.reply(result)
	})
}

// onProject makes an operation with one reply, about the request's directory.
func onProject[P, R any](answer func(*supervisor, context.Context, session.Workdir, P) (R, error)) operation {
	return streaming(func(s *supervisor, c *connection, params *P) error {
		dir, err := c.workdir()
		if err != nil {
			return err
		}
		ctx, stop := c.untilClosed(s.ctx)
		defer stop()
		result, err := answer(s, ctx, dir, *params)
		if err != nil {
			return err
		}
		return c.reply(result)
	})
}

func (c *connection) workdir() (session.Workdir, error) {
	dir, err := c.Directory()
	if err != nil {
		return session.Workdir{}, err
	}
	return session.Locate(dir)
}

func (s *supervisor) status(context.Context, api.None) (api.Status, error) {
	return api.Status{
		Version:         version.Version,
		PID:             os.Getpid(),
		OnDemand:        s.OnDemand,
		Sessions:        s.sessions.Running(),
		MaxSessions:     s.MaxSessions,
		Workspaces:      s.workspaces.Count(),
		Goroutines:      runtime.NumGoroutine(),
		ClientUnit:      s.Pin.Unit,
		MainProcessOnly: s.Pin.PIDFile != "",
		Unenforced:      s.limiter.Unenforced(),
	}, nil
}

// shutdown takes no notice of its parameters, so that any build can stop any other.
func (s *supervisor) shutdown(c *connection, _ []byte) error {
	err := c.reply(api.None{})
	// A copy that is never closed ends the connection only when this process has.
	raw, _ := c.socket.SyscallConn()
	_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	_ = c.socket.Close()
	s.quit()
	return err
}
