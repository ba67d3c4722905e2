package recorder

import (
	"slices"
	"sync"

	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/policy"
)

// A history must know what sessions may have written, also those that it does not record: one
// without a history, or of another project with --rw.

// setRunning is called as a command begins, and as it ends.
func (g *Registry) setRunning(run *Run, is bool) {
	g.mu.Lock()
	if delete(g.running, run); is {
		g.running[run] = true
	}
	g.mu.Unlock()
	p := run.policy
	if p.History == 0 {
		g.History.NoteUnrecorded(p.Project)
	}
	trees := slices.DeleteFunc(p.WritableTrees(), func(tree string) bool { return pathname.Within(tree, p.Project) || tree == p.GitDir })
	if len(trees) == 0 {
		return
	}
	for _, project := range g.History.Projects() {
		if project != p.Project && slices.ContainsFunc(trees, func(tree string) bool { return pathname.Within(tree, project) || pathname.Within(project, tree) }) {
			g.History.NoteUnrecorded(project)
		}
	}
}

// canWrite returns a test for the paths that some runs, or any that is running, could write.
func (g *Registry) canWrite(runs []*Run) func(path string) bool {
	runs = slices.Clone(runs)
	tests := sync.OnceValue(func() (tests []func(string) bool) {
		g.mu.Lock()
		for run := range g.running {
			runs = append(runs, run)
		}
		g.mu.Unlock()
		known := map[*policy.Policy]bool{}
		for _, run := range runs {
			if !known[run.policy] {
				known[run.policy], tests = true, append(tests, run.policy.Writes())
			}
		}
		return tests
	})
	return func(path string) bool {
		return slices.ContainsFunc(tests(), func(writes func(string) bool) bool { return writes(path) })
	}
}
