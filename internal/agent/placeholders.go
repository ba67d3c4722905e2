package agent

import (
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/policy"
)

// openCodeNames are what OpenCode loads from a directory.
var openCodeNames = []string{".opencode/", "opencode.json", "opencode.jsonc", "tui.json", "tui.jsonc"}

// litter is what an agent itself installs into a directory that it finds.
var litter = map[string]placeholder.Litter{
	".opencode/": {Names: []string{".gitignore", "package.json", "package-lock.json", "bun.lock", "node_modules"}, Packages: "@opencode"},
}

// holdPlaceholders takes the names at every level from dir upwards that sessions can write, for
// the sessions that already run too. A name that ends in a slash is a directory's. Each must be
// one that the policy holds, and have no other slash.
func (r *Registry) holdPlaceholders(p *policy.Policy, dir string, names []string) (*placeholder.Hold, error) {
	var places []placeholder.Place
	var paths []string
	for ; dir != "/"; dir = filepath.Dir(dir) {
		for _, name := range names {
			place := placeholder.Place{Path: filepath.Join(dir, name), Dir: strings.HasSuffix(name, "/"), Litter: litter[name], GitDir: p.GitDir}
			if p.Protectable(place.Path) {
				places, paths = append(places, place), append(paths, place.Path)
			}
		}
	}
	hold, err := r.placeholders.Hold(places)
	if err == nil {
		r.sessions.Protect(paths)
	}
	return hold, err
}
