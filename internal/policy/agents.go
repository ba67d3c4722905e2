package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/roster"
)

// This file has what a policy takes from the table of agents.

// pluginHomes returns the directories from which agents load opty's plugin.
func (p *Policy) pluginHomes() (dirs []string) {
	for _, agent := range roster.All {
		if !agent.Plugin {
			continue
		}
		dirs = append(dirs, agent.HomeDirs(func(name string) string {
			if name == "XDG_CONFIG_HOME" {
				return p.configHome()
			}
			return p.getenv(name)
		})...)
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return !filepath.IsAbs(dir) })
}

// pluginHomeVariables are those of the caller's that move such a directory.
func pluginHomeVariables() (names []string) {
	for _, agent := range roster.All {
		if agent.Plugin {
			names = append(names, agent.Homes[0].Variable)
		}
	}
	return names
}

// isCommon reports whether opty's own clients give sessions a setting, which then tells no secret.
func isCommon(setting string) bool {
	name, value, _ := strings.Cut(setting, "=")
	return setting == "TERM=xterm-256color" || slices.ContainsFunc(roster.All, func(agent roster.Agent) bool {
		return slices.Contains(agent.Markers, name) && (value == "1" || !agent.Plugin)
	})
}

// CanWrite reports whether sessions could change what is at a path of the host's, guards aside.
func (p *Policy) CanWrite(path string) bool { return p.writable(routeOf(path).real) }
