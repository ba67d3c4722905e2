package agent

import (
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/roster"
)

// holdPlaceholders takes the names of an agent's settings at every level from dir upwards that
// sessions can write, for the sessions that already run too. It returns their paths.
func (r *Registry) holdPlaceholders(p *policy.Policy, dir string, row roster.Agent) (*placeholder.Hold, []string, error) {
	var places []placeholder.Place
	var paths []string
	for ; dir != "/"; dir = filepath.Dir(dir) {
		for _, name := range row.Settings {
			litter := placeholder.Litter{Names: strings.Fields(row.Litter[name].Names), Packages: row.Litter[name].Packages}
			place := placeholder.Place{Path: filepath.Join(dir, name), Dir: strings.HasSuffix(name, "/"), Litter: litter, GitDir: p.GitDir}
			if p.Protectable(place.Path) {
				places, paths = append(places, place), append(paths, place.Path)
			}
		}
	}
	hold, err := r.placeholders.Hold(places)
	if err == nil {
		r.sessions.Protect(paths)
	}
	return hold, paths, err
}
