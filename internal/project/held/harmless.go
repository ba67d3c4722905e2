package held

import (
	"os"
	"slices"
	"strings"
	"sync"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

const (
	// maxPassedValue and maxPassedConfig keep sessions from filling the host's config.
	maxPassedValue  = 4 << 10
	maxPassedConfig = 1 << 20
)

// switches can neither run a program nor send data anywhere.
var switches = []string{"branch.*.rebase", "core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse"}

// isAlwaysHarmless also checks the value, since git refuses to work with one that it cannot read.
func isAlwaysHarmless(c gitconfig.Change) bool {
	entry, value := gitconfig.Entry{Key: c.Key}, strings.Join(c.New, "")
	switch {
	case len(c.New) > 1 || len(value) > maxPassedValue:
		return false
	case entry.In(switches):
		return len(c.New) == 0 || value == "true" || value == "false" || value == "merges" && strings.HasSuffix(c.Key, ".rebase")
	}
	return entry.In([]string{"branch.*.description"})
}

// harmlessKeys returns the changes to a repository's config that pass to the host without review.
func harmlessKeys(changes []gitconfig.Change, config []byte, gitDir string) (harmless []gitconfig.Change) {
	if len(changes) == 0 {
		return nil
	}
	host, held := gitconfig.Values(config), map[string][]string{}
	for _, c := range changes {
		held[c.Key] = c.New
	}
	isGone, room := branchChecker(gitDir), maxPassedConfig-len(config)
	for _, c := range changes {
		section, branch, name := gitconfig.Entry{Key: c.Key}.Split()
		room -= len(c.Key) + len(strings.Join(c.New, ""))
		switch isOfBranch := section == "branch" && branch != ""; {
		case room < 0 && len(c.New) > 0:
		case isAlwaysHarmless(c),
			isOfBranch && len(c.New) == 0 && isGone(branch),
			isOfBranch && (name == "remote" || name == "merge") && isFirstTracking(branch, host, held):
			harmless = append(harmless, c)
		}
	}
	return harmless
}

// isFirstTracking reports whether a branch that tracked nothing now tracks its own name, on
// a remote that the host has. A push then goes nowhere that the user has not chosen.
func isFirstTracking(branch string, host, held map[string][]string) bool {
	remote, merge := "branch."+branch+".remote", "branch."+branch+".merge"
	return host[remote] == nil && host[merge] == nil && slices.Equal(held[merge], []string{"refs/heads/" + branch}) &&
		len(held[remote]) == 1 && host["remote."+held[remote][0]+".url"] != nil
}

// branchChecker returns a function that reports whether a branch is gone. It cannot read a
// reftable, where every branch seems so. A session could make any branch go, so nothing rests on it.
func branchChecker(gitDir string) func(branch string) bool {
	packed := sync.OnceValue(func() map[string]bool {
		refs, _ := read(gitDir + "/packed-refs")
		names := map[string]bool{}
		for line := range strings.Lines(string(refs.Data)) {
			_, name, _ := strings.Cut(strings.TrimSpace(line), " refs/heads/")
			names[name] = true
		}
		return names
	})
	return func(branch string) bool {
		info, err := os.Lstat(gitDir + "/refs/heads/" + branch)
		return (err != nil || info.IsDir()) && !packed()[branch]
	}
}
