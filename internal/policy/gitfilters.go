package policy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// These bound the variables that a repository's config can add to a session.
const (
	maxFilters    = 32
	maxFilterName = 255
)

// requireFilters makes a filter's failure fatal. By default git goes on with the unfiltered
// content, and inside a filter can fail only because its program or its key is outside.
// It returns defaults for the directions that a filter lacks, as git demands both of a required one.
func (b *builder) requireFilters(v gitView) (defaults []gitconfig.Entry) {
	for _, name := range b.optionalFilters(v) {
		prefix := "filter." + name + "."
		b.env.gitOverrides = append(b.env.gitOverrides, gitconfig.Entry{Key: prefix + "required", Value: "true"})
		b.note("git", prefix+"required = true", "or git would go on without the filter if it fails inside")
		for _, direction := range []string{"clean", "smudge"} {
			unchanged := gitconfig.Entry{Key: prefix + direction, Value: "cat"}
			if s, isSet := v.inForce(unchanged.Key); !isSet {
				defaults = append(defaults, unchanged)
			} else if !b.mayWorkOutside(s.Value) {
				b.env.gitOverrides = append(b.env.gitOverrides, unchanged)
			}
		}
	}
	return defaults
}

// optionalFilters returns the names of the filters that may work outside, and are not required.
func (b *builder) optionalFilters(v gitView) []string {
	commands := map[string][]string{}
	for _, s := range v.Settings {
		section, name, _ := s.Split()
		if section != "filter" || !s.In(gitCommandKeys) || len(name) > maxFilterName || credential.MatchString(name) {
			continue
		}
		if commands[name] == nil && len(commands) == maxFilters {
			b.warn("your git config has more than %d filters; if one of the last fails inside, git may go on without it", maxFilters)
			break
		}
		commands[name] = append(commands[name], s.Value)
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(commands)), func(name string) bool {
		return v.Bool("filter."+name+".required") || !slices.ContainsFunc(commands[name], b.mayWorkOutside)
	})
}

// simpleCommand matches one program, named without quotes or variables, and its arguments.
var simpleCommand = regexp.MustCompile(`^((?:~/)?[\w./+-]+)(?:[ \t][^;|&\n]*)?$`)

// shellWords begin a command without being a program on PATH.
var shellWords = []string{".", "source", "exec", "eval", "command", "builtin", "time", "exit"}

// mayWorkOutside is false only for a command that is empty, or whose program the host plainly lacks.
func (b *builder) mayWorkOutside(command string) bool {
	m := simpleCommand.FindStringSubmatch(command)
	if m == nil || len(b.env.path) == 0 || slices.Contains(shellWords, m[1]) {
		return command != ""
	}
	if strings.Contains(m[1], "/") {
		path := b.fixedGitPath(m[1])
		return path == "" || b.probe.follow(path).node.exists()
	}
	// Git adds its own directory to PATH.
	return strings.HasPrefix(m[1], "git-") && b.probe.follow("/usr/lib/git-core/"+m[1]).node.exists() ||
		slices.ContainsFunc(b.env.path, func(dir string) bool { return b.probe.follow(b.fromDir(b.Project, dir) + "/" + m[1]).node.exists() })
}
