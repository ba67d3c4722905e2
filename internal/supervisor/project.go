package supervisor

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/internal/rewrite"
)

func (s *supervisor) allow(dir place, allow api.Allow) (api.None, error) {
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
	p, err := s.resolve(dir, api.Flags{Place: allow.Place}, nil)
	if err == nil && allow.Save {
		err = save(p.Project)
	}
	if err != nil {
		return api.None{}, err
	}
	grant.Hosts, grant.Proxy = p.Network.Hosts, p.Network.Proxy
	return api.None{}, s.grant(p, grant)
}

func (s *supervisor) publish(dir place, publish api.Publish) (api.None, error) {
	var grant netrule.Grant
	if err := policy.ParseEach(&grant.Publish, publish.Ports, netrule.ParsePort); err != nil {
		return api.None{}, err
	}
	p, err := s.resolve(dir, api.Flags{Place: publish.Place}, nil)
	if err != nil {
		return api.None{}, err
	}
	return api.None{}, s.grant(p, grant)
}

// grant lasts as long as the workspace, which it starts if need be.
func (s *supervisor) grant(p *policy.Policy, grant netrule.Grant) error {
	w, err := s.workspaces.acquire(s.facilities, p, false)
	if err != nil {
		return err
	}
	defer s.workspaces.release(w)
	_, err = w.gateway.Grant(grant)
	return err
}

func (s *supervisor) denials(dir place, at api.Place) ([]api.Denial, error) {
	p, err := s.resolve(dir, api.Flags{Place: at}, nil)
	if err != nil {
		return nil, err
	}
	denials := []api.Denial{}
	if w := s.workspaces.find(p); w != nil {
		for _, denial := range w.gateway.Denials(time.Time{}) {
			denials = append(denials, api.Denial(denial))
		}
	}
	return denials, nil
}

func (s *supervisor) describePolicy(dir place, launch api.Launch) (api.Policy, error) {
	request := s.requestAt(dir, launch.Flags, launch.Environ)
	request.Survey = true
	p, err := s.resolver.Resolve(request)
	if err != nil {
		return api.Policy{}, err
	}
	env, err := p.Env(&launch)
	if err != nil {
		return api.Policy{}, err
	}
	described := api.Policy{Config: s.host.ConfigFile, Entries: p.Describe(env), Notices: printableAll(p.Warnings), Registries: p.Registries, OpenCodeShell: p.OpenCodeShell}
	protections, limitErr := s.limits.protections(p)
	for i, entry := range described.Entries {
		if slices.Contains(protections.Unenforced, entry.Topic) {
			described.Entries[i].Reason += "; not enforced on this host, see `opty doctor`"
		}
	}
	if err := errors.Join(limitErr, p.CheckVisible(dir.path)); err != nil {
		described.Notices = append(described.Notices, fmt.Sprintf("a session would be refused: %v", err))
	}
	return described, nil
}

func (s *supervisor) explain(dir place, explain api.Explain) ([]string, error) {
	p, err := s.resolve(dir, explain.Flags, nil)
	if err != nil {
		return nil, err
	}
	return printableAll(p.Obstacles(explain.Lines)), nil
}

func (s *supervisor) clean(dir place, clean api.Clean) (api.Cleaned, error) {
	project := ""
	if !clean.All {
		var err error
		if project, err = s.resolver.Project(policy.Request{Dir: dir.path, Flags: api.Flags{Place: clean.Place}}); err != nil {
			return api.Cleaned{}, err
		}
	}
	s.workspaces.closeIdle(func(w *workspace) bool { return clean.All || w.key.project == project })
	removed, inUse, err := s.state.Clean(project)
	return api.Cleaned{Removed: append([]string{}, removed...), InUse: append([]string{}, inUse...)}, err
}
