package route

import (
	"fmt"
	"slices"
	"strings"
)

// refuseBypasses does not know which options take a value, so it also refuses a value or
// a prompt that is spelled like a bypass.
func (r *run) refuseBypasses() error {
	for _, bypass := range r.agent.Bypasses {
		for name := range strings.FieldsSeq(bypass.Arguments) {
			if slices.ContainsFunc(options(r.args), func(arg string) bool { return spells(arg, name) }) {
				return fmt.Errorf("%s is refused: it %s. If that was meant as a prompt, put it after --, and a value after =", name, bypass.Effect)
			}
		}
	}
	return r.refuseVariables(r.env.get, "the environment")
}

func (r *run) refuseVariables(getenv func(string) string, source string) error {
	for _, bypass := range r.agent.Bypasses {
		for name := range strings.FieldsSeq(bypass.Variables) {
			if isOn(getenv(name)) {
				return fmt.Errorf("%s in %s is refused: it %s", name, source, bypass.Effect)
			}
		}
	}
	return nil
}

// options returns the arguments that come before any "--".
func options(args []string) []string {
	if end := slices.Index(args, "--"); end >= 0 {
		return args[:end]
	}
	return args
}

// spells reports whether an argument is that word or option: alone, with a value, or in a group such as -ys.
func spells(arg, name string) bool {
	if !isShort(name) {
		return arg == name || strings.HasPrefix(name, "-") && strings.HasPrefix(arg, name+"=")
	}
	group, _, _ := strings.Cut(arg, "=")
	isGroup := len(group) <= len("-abcd") && strings.HasPrefix(group, "-") && !strings.HasPrefix(group, "--")
	return strings.HasPrefix(arg, name) || isGroup && strings.Contains(group, name[1:])
}

func isShort(name string) bool { return len(name) == 2 && name[0] == '-' }

// cutOption returns the values of an option that has those names, and the other arguments.
func cutOption(args []string, names ...string) (values, rest []string) {
	end := len(options(args))
	for i := 0; i < len(args); i++ {
		at := slices.IndexFunc(names, func(name string) bool {
			return args[i] == name || strings.HasPrefix(args[i], name+"=") || isShort(name) && strings.HasPrefix(args[i], name)
		})
		switch {
		case i >= end || at < 0 || args[i] == names[at] && i+1 == end:
			rest = append(rest, args[i])
		case args[i] == names[at]:
			i++
			values = append(values, args[i])
		default:
			values = append(values, strings.TrimPrefix(args[i][len(names[at]):], "="))
		}
	}
	return values, rest
}
