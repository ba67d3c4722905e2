package supervisor

import (
	"context"
	"errors"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/rewrite"
	"opencode-pty-supervisor/internal/session"
)

func (s *supervisor) allow(ctx context.Context, dir session.Workdir, allow api.Allow) (api.None, error) {
	var grant netrule.Grant
	if err := policy.ParseEach(&grant.Allow, allow.Rules, netrule.ParseRule); err != nil {
		return api.None{}, err
	}
	save := func(project string) error {
		return rewrite.File(s.host.ConfigFile, func(old []byte) ([]byte, error) { return config.AddAllow(old, project, s.host.Home, allow.Rules) })
	}
	if allow.Everywhere {
		return api.None{}, save("")
	}
	p, err := s.sessions.Resolve(dir, api.Flags{Scope: allow.Scope}, nil)
	if err == nil && allow.Save {
		err = save(p.Project)
	}
	if err != nil {
		return api.None{}, err
	}
	return api.None{}, s.workspaces.Grant(ctx, p, grant)
}

func (s *supervisor) publish(ctx context.Context, dir session.Workdir, publish api.Publish) (api.None, error) {
	var grant netrule.Grant
	if err := policy.ParseEach(&grant.Publish, publish.Ports, netrule.ParsePort); err != nil {
		return api.None{}, err
	}
	p, err := s.sessions.Resolve(dir, api.Flags{Scope: publish.Scope}, nil)
	if err != nil {
		return api.None{}, err
	}
	return api.None{}, s.workspaces.Grant(ctx, p, grant)
}

func (s *supervisor) denials(_ context.Context, dir session.Workdir, at api.Scope) ([]api.Denial, error) {
	p, err := s.sessions.Resolve(dir, api.Flags{Scope: at}, nil)
	if err != nil {
		return nil, err
	}
	denials := []api.Denial{}
	for _, denial := range s.workspaces.Denials(p) {
		denials = append(denials, api.Denial(denial))
	}
	return denials, nil
}

func (s *supervisor) describePolicy(_ context.Context, dir session.Workdir, launch api.Launch) (api.Policy, error) {
	described, err := s.sessions.Preview(dir, launch)
	described.Config = s.host.ConfigFile
	return described, err
}

func (s *supervisor) explain(_ context.Context, dir session.Workdir, explain api.Explain) ([]string, error) {
	p, err := s.sessions.Resolve(dir, explain.Flags, nil)
	if err != nil {
		return nil, err
	}
	return printable.Texts(p.Obstacles(explain.Lines)), nil
}

func (s *supervisor) clean(ctx context.Context, dir session.Workdir, clean api.Clean) (api.Cleaned, error) {
	project := ""
	if !clean.All {
		var err error
		if project, err = s.resolver.Project(policy.Request{Dir: dir.Path, Flags: api.Flags{Scope: clean.Scope}}); err != nil {
			return api.Cleaned{}, err
		}
	}
	defer s.recorders.CloseIdle(project)
	if clean.History {
		removed, err := s.recorders.Remove(ctx, project)
		return api.Cleaned{Removed: append([]string{}, removed...), InUse: []string{}}, err
	}
	s.workspaces.CloseIdle(project)
	cleaned, err := s.state.Clean(project, clean.KeepFiles)
	holding, heldErr := s.held.Clean(project)
	return api.Cleaned{Removed: cleaned.Removed, InUse: cleaned.InUse, WithFiles: cleaned.WithFiles, Holding: holding}, errors.Join(err, heldErr)
}
