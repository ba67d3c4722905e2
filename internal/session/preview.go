package session

import (
	"errors"
	"fmt"
	"slices"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/roster"
)

// Preview says what a launch would get, and why. It starts nothing.
func (m *Manager) Preview(dir Workdir, launch api.Launch) (api.Policy, error) {
	request := m.policyRequest(dir, launch.Flags, launch.Environ)
	request.Survey = true
	p, err := m.options.Resolver.Resolve(request)
	if err != nil {
		return api.Policy{}, err
	}
	env, err := p.Env(&launch)
	if err != nil {
		return api.Policy{}, err
	}
	described := api.Policy{Entries: p.Describe(env), Notices: printable.Texts(slices.Concat(p.Warnings, p.Once)), Registries: p.Registries, RoutesShell: !p.Unrouted[roster.Unnamed]}
	described.FileToolsUnchecked = p.FileToolsUnchecked
	protections, limitErr := m.options.Limiter.protections(p)
	for i, entry := range described.Entries {
		if slices.Contains(protections.Unenforced, entry.Topic) {
			described.Entries[i].Reason += "; not enforced on this host, see `opty doctor`"
		}
	}
	if err := errors.Join(limitErr, p.CheckVisible(dir.Path)); err != nil {
		described.Notices = append(described.Notices, fmt.Sprintf("a session would be refused: %v", err))
	}
	return described, nil
}
