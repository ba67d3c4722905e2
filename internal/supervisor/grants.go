package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/rewrite"
	"opencode-pty-supervisor/internal/session"
)

// This file has the operations on a project's network.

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

func (s *supervisor) grants(_ context.Context, dir session.Workdir, scope api.Scope) (api.Grants, error) {
	p, err := s.sessions.Resolve(dir, api.Flags{Scope: scope}, nil)
	if err != nil {
		return api.Grants{}, err
	}
	granted, _ := s.workspaces.Granted(p)
	list := api.Grants{Allow: []api.Grant{}, Publish: []api.Grant{}}
	for _, layer := range append(p.NetworkLayers(), policy.NetworkLayer{Grant: granted, Source: api.ByCommand}) {
		for _, rule := range layer.Allow {
			list.Allow = append(list.Allow, api.Grant{Value: rule.String(), Source: printable.Text(layer.Source)})
		}
		for _, port := range layer.Publish {
			list.Publish = append(list.Publish, api.Grant{Value: fmt.Sprint(port), Source: printable.Text(layer.Source)})
		}
	}
	list.Remotes, err = s.remoteGrants(p)
	return list, err
}

func (s *supervisor) revoke(ctx context.Context, dir session.Workdir, revoke api.Revoke) (revoked api.Revoked, err error) {
	var grant netrule.Grant
	if err := policy.ParseEach(&grant.Allow, revoke.Rules, netrule.ParseRule); err != nil {
		return revoked, err
	}
	if err := policy.ParseEach(&grant.Publish, revoke.Ports, netrule.ParsePort); err != nil {
		return revoked, err
	}
	before, err := s.sessions.Resolve(dir, api.Flags{Scope: revoke.Scope}, nil)
	if err == nil && revoke.Save && len(before.Network.Allow) > 0 {
		err = rewrite.File(s.host.ConfigFile, func(old []byte) ([]byte, error) {
			return config.RemoveAllow(old, before.Project, s.host.Home, grant.Allow)
		})
	}
	if err != nil {
		return revoked, err
	}
	p, err := before.Refreshed()
	if err != nil {
		return revoked, err
	}
	granted, bySessions := s.workspaces.Granted(p)
	had, left := []netrule.Grant{granted, before.Network}, p.NetworkLayers()
	for _, g := range bySessions {
		left = append(left, policy.NetworkLayer{Grant: g, Source: "a running session, until that ends"})
	}
	revoked.Refused = append(
		stillGranted(grant.Allow, had, left, func(g netrule.Grant) []netrule.Rule { return g.Allow }),
		stillGranted(grant.Publish, had, left, func(g netrule.Grant) []uint16 { return g.Publish })...)
	left = append(left, policy.NetworkLayer{Grant: granted, Source: "opty allow"})
	revoked.Refused = append(revoked.Refused, stillCovered(grant.Allow, left)...)
	return revoked, s.workspaces.Revoke(ctx, p, grant)
}

// stillCovered has a sentence for each revoked rule whose host a wider one goes on allowing.
func stillCovered(revoked []netrule.Rule, left []policy.NetworkLayer) (sentences []string) {
	for _, rule := range revoked {
		host, _, _ := strings.Cut(rule.String(), ":")
		for _, layer := range left {
			for _, wider := range layer.Allow {
				sharesPort := slices.ContainsFunc(rule.Ports(), func(port uint16) bool { return slices.Contains(wider.Ports(), port) })
				if !slices.Contains(revoked, wider) && wider.Matches(host) && sharesPort {
					sentences = append(sentences, printable.Text(fmt.Sprintf("%v is still allowed by the rule %v (%s)", rule, wider, layer.Source)))
				}
			}
		}
	}
	return sentences
}

// stillGranted has a sentence for each item that revoking does not take away.
func stillGranted[T comparable](items []T, had []netrule.Grant, left []policy.NetworkLayer, of func(netrule.Grant) []T) (sentences []string) {
	for _, item := range items {
		if i := slices.IndexFunc(left, func(l policy.NetworkLayer) bool { return slices.Contains(of(l.Grant), item) }); i >= 0 {
			sentences = append(sentences, printable.Text(fmt.Sprintf("%v is still granted by %s", item, left[i].Source)))
		} else if !slices.ContainsFunc(had, func(g netrule.Grant) bool { return slices.Contains(of(g), item) }) {
			sentences = append(sentences, fmt.Sprintf("%v was not granted; without an operand, the command lists what is", item))
		}
	}
	return sentences
}
