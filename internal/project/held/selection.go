package held

import (
	"fmt"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/printable"
)

// A Selection is some paths, each with what is beneath it. None means all.
type Selection []string

func (sel Selection) has(path string) bool {
	return len(sel) == 0 || slices.ContainsFunc(sel, func(dir string) bool { return pathname.Within(path, dir) })
}

// eachChange fails if a path of the selection has no change.
func (s *Shelf) eachChange(sel Selection, work func(Change) error) error {
	unmatched := slices.Clone(sel)
	err := s.eachStore(func(st *Store) error {
		for _, c := range st.changes {
			if !sel.has(c.Path) {
				continue
			}
			unmatched = slices.DeleteFunc(unmatched, func(dir string) bool { return pathname.Within(c.Path, dir) })
			if err := work(c); err != nil {
				return err
			}
		}
		return nil
	})
	if err == nil && len(unmatched) > 0 {
		return fmt.Errorf("no change is held for %s; `opty review` shows those that are", printable.Text(s.Display(unmatched[0])))
	}
	return err
}

// note adds what became of a change.
func note(o *api.Decided, name, refusal string) {
	name, refusal = printable.Text(name), printable.Text(refusal)
	if refusal != "" {
		o.Refused = append(o.Refused, name+" is left as it is, because "+refusal)
	} else if len(o.Paths) == 0 || o.Paths[len(o.Paths)-1] != name {
		o.Paths = append(o.Paths, name)
	}
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

// Names lists some paths in a sentence.
func Names(paths []string) string {
	const most, longest = 5, 200
	var names []string
	for _, path := range paths[:min(len(paths), most)] {
		names = append(names, printable.Clip(printable.Text(path), longest))
	}
	if len(paths) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(paths)-most)
	}
	return strings.Join(names, ", ")
}
