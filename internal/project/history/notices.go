package history

import (
	"fmt"
	"slices"

	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/held"
)

// What counts as destroying a lot.
const (
	manyDeleted, manyOverwritten = 20, 50
	// severalDeleted are a lot if they are half of the project.
	severalDeleted = 5
)

// destruction says what an entry has destroyed, if that is a lot. Moves do not count, nor does a
// switch of branches.
func (x *index) destruction(id int64, changes []*change) string {
	arrived, switched, lostRepository := map[string]bool{}, false, false
	for _, c := range changes {
		arrived[c.after.content] = arrived[c.after.content] || c.after.isCovered() && !c.before.exists()
	}
	deleted, overwritten := 0, 0
	for _, c := range changes {
		switch _, rest := x.inGit(c.name); {
		case rest == "/HEAD" && !c.after.exists():
			lostRepository = lostRepository || !arrived[c.before.content]
		case rest == "/HEAD":
			switched = switched || c.before.exists()
		case rest != "" || !c.before.isCovered() || c.before.isDir() || isHeld(c.name) || arrived[c.before.content] && c.before.size > 0:
		case !c.after.exists() && !arrived[c.before.content]:
			deleted++
		case c.after.exists() && c.after.content != c.before.content:
			overwritten++
		}
	}
	what := ""
	switch {
	case lostRepository && deleted > 0:
		what = "deleted a git repository and " + printable.Count(deleted, "file")
	case lostRepository:
		what = "deleted a git repository"
	case switched:
	case deleted >= manyDeleted || deleted >= severalDeleted && !x.hasMoreFilesThan(deleted):
		what = "deleted " + printable.Count(deleted, "file")
	case overwritten >= manyOverwritten:
		what = "overwrote " + printable.Count(overwritten, "file")
	}
	if what == "" {
		return ""
	}
	return fmt.Sprintf("this %s. If that was a mistake, run `opty undo %d`, outside the sandbox", what, id)
}

// hasMoreFilesThan is about the work tree.
func (x *index) hasMoreFilesThan(limit int) bool {
	for dirs := []string{"."}; len(dirs) > 0 && limit >= 0; dirs = dirs[1:] {
		for base, n := range x.children(dirs[0]) {
			if !n.isDir() {
				limit--
			} else if base != ".git" {
				dirs = append(dirs, dirs[0]+"/"+base)
			}
		}
	}
	return limit < 0
}

// list names some in a sentence.
func (s *Store) list(names []string) string {
	shown := make([]string, len(names))
	for i, name := range slices.Sorted(slices.Values(names)) {
		shown[i] = s.display(name)
	}
	return held.Names(shown)
}

func (x *index) unfitNotice(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("the history's %s has no room for %s, so `opty undo` could not bring that back. To make room, raise history in the config",
		config.FormatSize(x.Budget), x.list(names))
}

// leftOut has a sentence for each reason that something is not in the latest checkpoint.
func (x *index) leftOut() (notices []string) {
	for why, text := range reasonTexts {
		if names := x.noted(reason(why)); len(names) > 0 {
			notices = append(notices, "left out, as "+text+": "+x.list(names))
		}
	}
	return notices
}
