package supervisor

import (
	"context"
	"errors"
	"path/filepath"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/workspace/network"
)

// This file has the operations that explain a sandbox, and get files out of it.

func (s *supervisor) why(_ context.Context, dir session.Workdir, why api.Why) (answer api.Answer, err error) {
	p, err := s.sessions.Resolve(dir, why.Flags, why.Environ)
	switch {
	case err != nil:
	case why.Host != "":
		var sources []network.Source
		for _, layer := range p.NetworkLayers() {
			sources = append(sources, network.Source{Grant: layer.Grant, Name: layer.Source})
		}
		if granted, bySessions := s.workspaces.Granted(p); !why.Private {
			sources = append(sources, network.Source{Grant: granted, Name: "opty allow"})
			for _, grant := range bySessions {
				sources = append(sources, network.Source{Grant: grant, Name: "a running session has it"})
			}
		}
		answer, err = network.Why(sources, why.Host, p.AllowCommand)
	case filepath.IsAbs(string(why.Path)):
		answer = p.Why(string(why.Path))
	default:
		err = errors.New("give a host, or an absolute path")
	}
	answer.Reason, answer.Fix = printable.Text(answer.Reason), printable.Text(answer.Fix)
	return answer, err
}

func (s *supervisor) explain(_ context.Context, dir session.Workdir, explain api.Explain) ([]string, error) {
	p, err := s.sessions.Resolve(dir, explain.Flags, explain.Environ)
	if err != nil {
		return nil, err
	}
	return s.sessions.Explain(p, explain.Lines, time.Now().Add(-time.Duration(explain.WallMs)*time.Millisecond)), nil
}

func hints(ctx context.Context, _ *supervisor, target *session.Session, hints api.Hints) ([]string, error) {
	return target.Hints(ctx, hints.Wait)
}

func (s *supervisor) serveOpen(c *connection, open *api.Open) error {
	dir, err := c.workdir()
	if err != nil {
		return err
	}
	p, err := s.sessions.Resolve(dir, api.Flags{Scope: open.Scope}, nil)
	if err != nil {
		return err
	}
	into, err := p.Destination(string(open.Into))
	if err != nil {
		return errors.New(printable.Text(err.Error()))
	}
	ctx, stop := c.untilClosed(s.ctx)
	defer stop()
	storage, err := s.workspaces.Storage(ctx, p)
	if err != nil {
		return err
	}
	file, err := p.OpenStored(storage, string(open.Path))
	if err != nil {
		return errors.New(printable.Text(err.Error()))
	}
	defer file.Close()
	return c.reply(api.Opened{Into: []byte(into)}, file)
}
