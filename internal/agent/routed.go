package agent

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
)

// CheckSettings refuses an agent that would load what a session may have written. Since the
// agent is registered, what this has looked at stays as it is.
func (r *Registry) CheckSettings(check api.CheckSettings) error {
	a, p, err := r.policyOf(check.Token)
	if err != nil {
		return err
	}
	row, trusted := a.row, check.Trust
	var doubted []string
	for dir := a.dir.Path; dir != "/"; dir = filepath.Dir(dir) {
		for _, name := range row.Settings {
			switch path := filepath.Join(dir, name); {
			case isEmpty(path) || r.placeholders.Has(path):
				r.held.Forgive(path)
			case p.IsUnprotected(path) && !trusted:
				return fmt.Errorf("sessions can write %s, by unprotect in opty's config, and %s runs what that names outside the sandbox. Remove it from unprotect, or add --trust-settings before the agent's name",
					printable.Text(p.Display(path)), row.Title)
			case r.held.IsDoubted(path) || r.held.ChangedUnwatched(path):
				doubted = append(doubted, path)
			}
		}
	}
	homes := row.HomeDirs(func(name string) string { return policy.LookupEnv(a.environ, name) })
	if len(homes) > 0 && p.CanWrite(homes[0]) {
		return fmt.Errorf("sessions can write %s, where %s keeps your own settings. Remove the rw that shows it, or choose another project", printable.Text(p.Display(homes[0])), row.Title)
	}
	if len(homes) > 0 && !r.host.Trusts(homes[0], p.Project) && !r.held.WasVouched(homes[0]) {
		doubted = append(doubted, homes[0])
	}

	if len(doubted) > 0 && !trusted {
		for i, path := range doubted {
			doubted[i] = printable.Text(p.Display(path))
		}
		return fmt.Errorf("a session may have written %s, and %s would run what that names outside the sandbox. Read it, and then remove it or run: opty agent --trust-settings %s",
			strings.Join(doubted, " and "), row.Title, row.Name)
	}
	for _, path := range doubted {
		err = cmp.Or(err, r.held.Vouch(path))
	}
	a.checked.Store(err == nil)
	return err
}

// isEmpty also holds for a path that does not exist.
func isEmpty(path string) bool {
	info, err := os.Lstat(path)
	if err != nil || !info.IsDir() {
		return err != nil
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0
}

// vouchFor keeps the agent's own changes to its settings from being doubted in its next run.
func (r *Registry) vouchFor(paths []string) {
	for _, path := range paths {
		if !isEmpty(path) && !r.placeholders.Has(path) && !r.held.IsDoubted(path) {
			_ = r.held.Vouch(path)
		}
	}
}

// Vet returns those of the paths that must not decide what runs on the host.
func (r *Registry) Vet(vet api.Vet) (api.Strings, error) {
	_, p, err := r.policyOf(vet.Token)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(vet.Paths, func(path string) bool { return r.host.Trusts(path, p.Project) && !p.CanWrite(path) }), nil
}
