package policy

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
)

// Trust sums up what the user gave a session that has the environment env: its variables,
// its trees, and what is lifted or hidden in them. Only sessions with the same sum may
// inspect each other. Toolchains do not count, since any session's PATH can select them.
func (p *Policy) Trust(launch *api.Launch, env []string) string {
	var given []string
	for _, variable := range slices.Concat(p.env.extra, launch.Env) {
		name, _, _ := strings.Cut(variable, "=")
		for _, set := range filterEnv(env, []string{name}) {
			if !isCommon(set) {
				given = append(given, "env "+set)
			}
		}
	}
	for _, tree := range p.trees {
		given = append(given, fmt.Sprint("tree ", tree.Kind, " ", tree.Path))
	}
	for _, g := range p.guards {
		given = append(given, fmt.Sprint("guard ", g.Kind, " ", g.Path))
	}
	for _, pattern := range p.hidden {
		given = append(given, "hide "+pattern.value)
	}
	for _, pattern := range p.unprotected {
		given = append(given, "unprotect "+pattern)
	}
	given = append(given, fmt.Sprint(p.gitReadOnly, p.nested, p.Remotes.Level, p.Remotes.ByFlag()))
	slices.Sort(given)
	sum := sha256.Sum256([]byte(strings.Join(slices.Compact(given), "\x00")))
	return string(sum[:])
}
