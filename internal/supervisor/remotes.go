package supervisor

import (
	"cmp"
	"context"
	"fmt"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/rewrite"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/workspace/remotes"
)

// This file has the operations on a project's remotes.

func (s *supervisor) allowRemotes(ctx context.Context, dir session.Workdir, params api.Remotes) (reply api.RemotesGranted, err error) {
	level, err := gitremote.ParseLevel(params.Level)
	if err != nil {
		return reply, fmt.Errorf("--remotes: %w", err)
	}
	if params.Revoke {
		level = gitremote.None
	}
	p, err := s.sessions.Resolve(dir, api.Flags{Scope: params.Scope}, params.Environ)
	if err != nil {
		return reply, err
	}
	before := remotes.LevelOf(p, s.workspaces.AllowedRemotes(p))
	var pinned []policy.Repository
	if level != gitremote.None {
		pinned, err = remotes.PinAll(s.state, p, params.Environ)
	}
	if err == nil && params.Save && max(level, p.Remotes.Level) != gitremote.None {
		err = rewrite.File(s.host.ConfigFile, func(old []byte) ([]byte, error) { return config.SetRemotes(old, p.Project, s.host.Home, level) })
	}
	if err == nil {
		p, err = p.Refreshed()
	}
	if err != nil {
		return reply, err
	}

	reply.Pinned = pinnedGrants(p, pinned)
	still := printable.Text(fmt.Sprintf("--remotes %v is still granted by %s", p.Remotes.Level, p.Remotes.Source))
	switch {
	case level == gitremote.None && before == gitremote.None:
		reply.Refused = []string{"--remotes was not granted; without an operand, the command lists what is"}
	case level == gitremote.None && p.Remotes.Level > level:
		reply.Refused = []string{still}
	case p.Remotes.Level > level:
		reply.Notices = []string{still}
	case level != gitremote.None && len(pinned) == 0:
		reply.Notices = []string{"the project has no remote with an ssh or http(s) URL; run this again once it has one"}
	}
	err = s.workspaces.AllowRemotes(ctx, p, level, remotes.LevelOf(p, level) < before)
	return reply, cmp.Or(err, s.workspaces.RerouteRemotes(ctx, p.Project))
}

func pinnedGrants(p *policy.Policy, repositories []policy.Repository) []api.Grant {
	grants := []api.Grant{}
	for _, r := range repositories {
		source := r.Key + " in " + cmp.Or(p.Display(r.File), "the environment")
		if !r.Unwritten {
			source += ", which a session could have written"
		}
		grants = append(grants, api.Grant{Value: printable.Text(r.Text), Source: printable.Text(source)})
	}
	return grants
}

// remoteGrants lists the levels that a project and profile are granted, and the URLs that those cover.
func (s *supervisor) remoteGrants(p *policy.Policy) (grants []api.Grant, err error) {
	if p.Remotes.Level != gitremote.None {
		grants = append(grants, api.Grant{Value: "--remotes " + p.Remotes.Level.String(), Source: printable.Text(p.Remotes.Source)})
	}
	if level := s.workspaces.AllowedRemotes(p); level != gitremote.None {
		grants = append(grants, api.Grant{Value: "--remotes " + level.String(), Source: api.ByCommand})
	}
	if len(grants) == 0 {
		return nil, nil
	}
	usable, _, err := remotes.Survey(s.state, p)
	for _, r := range usable {
		grants = append(grants, api.Grant{Value: printable.Text(r.Text), Source: "--remotes"})
	}
	return grants, err
}

// describeRemotes adds what no policy knows: the level from `opty allow`, and the pins.
func (s *supervisor) describeRemotes(p *policy.Policy, described *api.Policy) error {
	level := remotes.LevelOf(p, s.workspaces.AllowedRemotes(p))
	if level == gitremote.None {
		return nil
	}
	if err := p.CheckRemotes(); err != nil {
		described.Notices = append(described.Notices, printable.Text(err.Error()))
		return nil
	}
	usable, others, err := remotes.Survey(s.state, p)
	var entries []api.PolicyEntry
	for _, entry := range described.Entries {
		if entry.Topic == "remotes" && level > p.Remotes.Level {
			entry.Value, entry.Reason = level.String(), "opty allow"
		}
		if entries = append(entries, entry); entry.Topic != "remotes" {
			continue
		}
		for _, g := range pinnedGrants(p, usable) {
			entries = append(entries, api.PolicyEntry{Topic: "remote", Value: g.Value, Reason: "pinned; " + g.Source})
		}
		for _, g := range pinnedGrants(p, others) {
			entries = append(entries, api.PolicyEntry{Topic: "remote", Value: g.Value, Reason: "refused until `" + p.PinCommand(level) + "` pins it; " + g.Source})
		}
	}
	described.Entries = entries
	return err
}

// pinningAccepted runs accept, and pins the URLs that it has brought to the host.
func (s *supervisor) pinningAccepted(ctx context.Context, dir session.Workdir, params api.Accept) (api.Decided, error) {
	p, err := s.sessions.Resolve(dir, api.Flags{Scope: params.Scope}, params.Environ)
	if err != nil { // the project may be gone
		return s.accept(ctx, dir, params)
	}
	before := p.Repositories()
	decided, err := s.accept(ctx, dir, params)
	if err != nil || len(decided.Paths) == 0 {
		return decided, err
	}
	notices, err := remotes.PinAccepted(s.state, p, before, decided.Paths)
	if err = cmp.Or(err, s.workspaces.RerouteRemotes(ctx, p.Project)); err != nil {
		notices = append(notices, printable.Text("the accepted remotes could not be pinned: "+err.Error()))
	}
	decided.Notices = append(decided.Notices, notices...)
	return decided, nil
}
