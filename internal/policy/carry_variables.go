package policy

import (
	"slices"
	"strings"
)

var managers = []*manager{&npm, &pnpm, &corepack, &yarn, &bun, &pip, &uv, &conda, &mamba, &cargo}

// managerOf returns the tool that a NAME=VALUE belongs to, and the rest of the name.
func managerOf(variable string) (tool *manager, key string) {
	name, _, _ := strings.Cut(variable, "=")
	for _, tool := range managers {
		if n := len(tool.prefix); len(name) > n && name[n-1] == '_' && strings.EqualFold(name[:n], tool.prefix) {
			return tool, name[n:]
		}
	}
	return nil, ""
}

// decidesPolicy reports whether a policy may depend on a NAME=VALUE. Every launch asks it.
func decidesPolicy(variable string) bool {
	if slices.ContainsFunc(selectsToolchains, func(name string) bool { return isNamed(variable, name) }) {
		return true
	}
	tool, _ := managerOf(variable)
	return tool != nil
}

// shareManagerVariables passes the package managers' settings by the same tables as their files.
func (b *builder) shareManagerVariables() {
	for _, variable := range b.request.Environ {
		name, value, _ := strings.Cut(variable, "=")
		if tool, key := managerOf(variable); tool != nil && value != "" {
			if value, ok := b.fromVariable(tool, name).text(name, value, tool.kindOfVariable(key)); ok {
				b.setenv(name, value)
			}
		}
	}
}
