package supervisor

import (
	"context"
	"errors"
	"fmt"

	"opencode-pty-supervisor/internal/agent"
	"opencode-pty-supervisor/internal/api"
)

// serveAgent keeps an agent registered for as long as its connection lasts.
func (s *supervisor) serveAgent(c *connection, params *api.Register) error {
	dir, err := c.workdir()
	if err != nil {
		return err
	}
	registered, err := s.agents.Register(dir, *params, func(event api.Event) { _ = c.reply(event) })
	if err != nil {
		return err
	}
	defer s.agents.Leave(registered.Token)
	connected, stop := c.UntilHangUp(s.ctx)
	defer stop()
	registered.MainProcessOnly = s.Pin.PIDFile != ""
	err = c.reply(registered)
	<-connected.Done()
	return err
}

func (s *supervisor) serveTool(c *connection, call *api.Tool) error {
	ctx, stop := c.untilClosed(s.ctx)
	defer stop()
	result, err := s.agents.Call(ctx, *call, c)
	if errors.Is(err, agent.ErrUnknownTool) {
		return olderBuild(fmt.Sprintf("the tool %.40q", call.Name))
	}
	if err != nil {
		return err
	}
	return c.reply(api.ToolReply{Result: &result})
}

func (s *supervisor) forget(_ context.Context, forget api.Forget) (api.None, error) {
	return api.None{}, s.agents.Forget(forget)
}

func (s *supervisor) checkFile(ctx context.Context, check api.CheckFile) (api.FileVerdict, error) {
	return s.agents.CheckFile(ctx, check)
}

func (s *supervisor) checkSettings(_ context.Context, check api.CheckSettings) (api.None, error) {
	return api.None{}, s.agents.CheckSettings(check)
}

func (s *supervisor) vet(_ context.Context, vet api.Vet) (api.Strings, error) {
	return s.agents.Vet(vet)
}
