package supervisor

import (
	"context"
	"errors"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/session"
)

func (s *supervisor) describePolicy(_ context.Context, dir session.Workdir, launch api.Launch) (api.Policy, error) {
	described, err := s.sessions.Preview(dir, launch)
	described.Config = s.host.ConfigFile
	if err != nil {
		return described, err
	}
	p, err := s.sessions.Resolve(dir, launch.Flags, launch.Environ)
	if err == nil {
		err = s.describeRemotes(p, &described)
	}
	return described, err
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
	if !clean.OnlyProfile {
		clean.Profile = ""
	} else if clean.Profile == "" {
		return api.Cleaned{}, errors.New("onlyProfile needs a profile")
	}
	s.workspaces.CloseIdle(project, clean.Profile)
	cleaned, err := s.state.Clean(project, clean.Profile, clean.KeepFiles)
	holding, heldErr := s.held.Clean(project)
	return api.Cleaned{Removed: cleaned.Removed, InUse: cleaned.InUse, WithFiles: cleaned.WithFiles, Holding: holding}, errors.Join(err, heldErr)
}
