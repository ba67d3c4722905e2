package remotes

import (
	"maps"
	"slices"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project"
)

// maxShownURLs are named in one notice.
const maxShownURLs = 20

// PinAll replaces a project's pins by the URLs that it has now, for `opty allow`, and returns those.
func PinAll(state project.Dir, p *policy.Policy, environ []string) ([]policy.Repository, error) {
	if err := p.CheckRemotes(); err != nil {
		return nil, err
	}
	all := p.Repositories()
	return distinct(all), state.EditPins(p.Project, func(pins *project.Pins) {
		*pins = project.Pins{URLs: map[string]string{}, Granted: true, Environ: worthRemembering(environ)}
		add(pins, all)
	})
}

// PinAtLaunch is for a session that has the grant by its flag or by the config. Nobody has seen the
// URLs yet, so it pins only those that no session could have written. The config does so only once.
// It must come before the project is marked as exposed.
func PinAtLaunch(state project.Dir, p *policy.Policy) (notices []string, err error) {
	pins, err := state.Pins(p.Project)
	if err != nil || pins.Granted && !p.Remotes.ByFlag() {
		return nil, err
	}
	fresh := slices.DeleteFunc(p.Repositories(), func(r policy.Repository) bool { return !r.Unwritten || pins.URLs[r.Pin] != "" })
	if len(fresh) == 0 {
		return nil, nil
	}
	return pinnedNotice(fresh, pins), state.EditPins(p.Project, func(pins *project.Pins) {
		pins.Granted = true
		add(pins, fresh)
	})
}

// PinAccepted pins the URLs that accepting some files, by their displayed names, has added to those before.
func PinAccepted(state project.Dir, p *policy.Policy, before []policy.Repository, accepted []string) (notices []string, err error) {
	had := map[[2]string]bool{}
	for _, r := range before {
		had[[2]string{r.Pin, r.Key}] = true
	}
	fresh := slices.DeleteFunc(p.Repositories(), func(r policy.Repository) bool {
		return had[[2]string{r.Pin, r.Key}] || !slices.Contains(accepted, printable.Text(p.Display(r.File)))
	})
	if len(fresh) == 0 || p.CheckRemotes() != nil {
		return nil, nil
	}
	err = state.EditPins(p.Project, func(pins *project.Pins) {
		if pins.Granted {
			notices = pinnedNotice(fresh, *pins)
		}
		add(pins, fresh)
	})
	return notices, err
}

// Survey returns the project's URLs, each once, by whether a session with that policy could use them.
func Survey(state project.Dir, p *policy.Policy) (usable, others []policy.Repository, err error) {
	pins, err := state.Pins(p.Project)
	if err != nil {
		return nil, nil, err
	}
	all := p.Repositories()
	if !pins.Granted || p.Remotes.ByFlag() {
		add(&pins, slices.DeleteFunc(slices.Clone(all), func(r policy.Repository) bool { return !r.Unwritten }))
	}
	usable = distinct(among(all, pins))
	return usable, distinct(append(slices.Clone(usable), all...))[len(usable):], nil
}

func add(pins *project.Pins, repositories []policy.Repository) {
	for _, r := range repositories {
		pins.URLs[r.Pin] = r.Text
	}
}

func among(all []policy.Repository, pins project.Pins) []policy.Repository {
	return slices.DeleteFunc(slices.Clone(all), func(r policy.Repository) bool { return pins.URLs[r.Pin] == "" })
}

func distinct(all []policy.Repository) []policy.Repository {
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(all), func(r policy.Repository) bool {
		defer func() { seen[r.Text] = true }()
		return seen[r.Text]
	})
}

func pinnedNotice(fresh []policy.Repository, old project.Pins) (notices []string) {
	known := slices.Collect(maps.Values(old.URLs))
	for _, r := range distinct(fresh) {
		if len(notices) == maxShownURLs {
			return append(notices, "--remotes covers more URLs, which `opty policy` lists")
		}
		if !slices.Contains(known, r.Text) {
			notices = append(notices, printable.Text("--remotes now covers "+r.Text))
		}
	}
	return notices
}
