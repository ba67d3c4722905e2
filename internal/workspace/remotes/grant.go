package remotes

import (
	"errors"
	"fmt"
	"slices"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/printable"
)

// The two services that pass.
const uploadPack, receivePack = "git-upload-pack", "git-receive-pack"

// maxLoggedRefs are named in one line of the log.
const maxLoggedRefs = 1000

// LevelOf returns what sessions with a policy may do, given what `opty allow` has granted.
func LevelOf(p *policy.Policy, allowed gitremote.Level) gitremote.Level {
	if p.Remotes.ByFlag() {
		return p.Remotes.Level
	}
	return max(p.Remotes.Level, allowed)
}

// A use is a service of one repository, which a session has been found to have the right to.
type use struct {
	visit
	// policy is the session's as things stand now.
	policy  *policy.Policy
	level   gitremote.Level
	url     gitremote.URL
	service string
	// remembered are the variables of the last `opty allow`.
	remembered []string
}

// A foreignError refuses a server that the session's grant has nothing to do with.
type foreignError struct{ error }

// authorize takes from what the session has asked for only the choice among the pinned URLs.
func (v visit) authorize(asked gitremote.URL, service string) (*use, error) {
	u := &use{visit: v, policy: v.session.Policy, url: asked, service: service}
	err := u.decide()
	if err != nil {
		u.log(nil, err)
		return nil, err
	}
	return u, nil
}

func (u *use) decide() error {
	p, err := u.policy.Refreshed()
	if err != nil {
		return err
	}
	if p.Project != u.policy.Project || p.ProjectID != u.policy.ProjectID {
		return errors.New("the session's directory now belongs to another project; start a new session")
	}
	if u.policy, u.level = p, LevelOf(p, u.broker.Allowed()); u.level == gitremote.None {
		return foreignError{errors.New(notGranted(p))}
	}
	pins, err := u.broker.State.Pins(p.Project)
	if err = errors.Join(err, p.CheckRemotes()); err != nil {
		return err
	}
	all := p.Repositories()
	pinned := among(all, pins)
	// Git does not tell a proxy which login its URL has, and a URL for pushing may have another.
	i := slices.IndexFunc(pinned, func(r policy.Repository) bool { return r.Same(u.url) && r.ForPush == (u.service == receivePack) })
	if i < 0 {
		i = slices.IndexFunc(pinned, func(r policy.Repository) bool { return r.Same(u.url) })
	}
	switch {
	case u.url.Web == nil && !slices.ContainsFunc(pinned, func(r policy.Repository) bool { return r.Host == u.url.Host && r.Port == u.url.Port }):
		return foreignError{errors.New(notPinned(p, u.level, u.url, all))}
	case u.service != uploadPack && u.service != receivePack:
		return fmt.Errorf("only git's fetch and push reach the project's remotes from a session, and not %.100q; run that outside", u.service)
	case i < 0:
		return errors.New(notPinned(p, u.level, u.url, all))
	case u.service == receivePack && u.level == gitremote.Fetch:
		return errors.New("this session may fetch, but not push. " + howToGrant(p, gitremote.Push))
	}
	u.url, u.remembered = pinned[i].URL, pins.Environ
	return nil
}

// log records a use with the refs that it names, or why it was refused or has failed.
func (u *use) log(refs []string, failure error) {
	attrs := []any{
		"id", u.session.id(), "project", printable.Text(u.policy.Project), "level", u.level.String(),
		"repository", printable.Text(printable.Clip(u.url.Text, maxRefName)), "service", printable.Text(printable.Clip(u.service, 100)),
	}
	if failure != nil {
		attrs = append(attrs, "reason", printable.Text(printable.Clip(failure.Error(), 4*maxRefName)))
	}
	for first := true; first || len(refs) > 0; first = false {
		n := min(len(refs), maxLoggedRefs)
		u.broker.Log.Info("remote", append(attrs, "refs", append([]string{}, printable.Texts(refs[:n])...))...)
		refs = refs[n:]
	}
}

func notGranted(p *policy.Policy) string {
	if err := p.CheckRemotes(); err != nil {
		return "git has none of your credentials in this session, and --remotes cannot help: " + err.Error()
	}
	return "git has none of your credentials in this session, and cannot use the project's remotes. " + howToGrant(p, gitremote.Fetch) + " (or --remotes push, to push branches too)"
}

func howToGrant(p *policy.Policy, level gitremote.Level) string {
	if p.Remotes.ByFlag() {
		return "To allow that, start the session with --remotes " + level.String()
	}
	return "To allow that, run outside: " + p.RemotesCommand(level)
}

func notPinned(p *policy.Policy, level gitremote.Level, asked gitremote.URL, all []policy.Repository) string {
	name := printable.Clip(asked.Text, maxRefName)
	if i := slices.IndexFunc(all, func(r policy.Repository) bool { return r.Same(asked) }); i >= 0 {
		return fmt.Sprintf("%s is refused, because no grant has pinned it. If you trust that URL in %s, run outside: %s", name, p.Display(all[i].File), p.PinCommand(level))
	}
	return name + " is refused, because --remotes covers only the project's own repositories. A remote that a session has added or changed counts after `opty review` and `opty accept`"
}
