package route

import (
	"cmp"
	"slices"
	"strings"
)

// An environment is a list of NAME=VALUE.
type environment []string

func (e environment) get(name string) string {
	for _, variable := range e {
		if value, found := strings.CutPrefix(variable, name+"="); found {
			return value
		}
	}
	return ""
}

func (e *environment) unset(names ...string) {
	*e = slices.DeleteFunc(slices.Clone(*e), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return slices.Contains(names, name)
	})
}

func (e *environment) set(name, value string) {
	e.unset(name)
	*e = append(*e, name+"="+value)
}

// isOn reads a switch as the agents do.
func isOn(value string) bool {
	return !slices.Contains([]string{"0", "false", "no", "off"}, cmp.Or(strings.ToLower(strings.TrimSpace(value)), "0"))
}
