package held

import (
	"cmp"
	"os"

	"opencode-pty-supervisor/internal/api"
)

// Reject drops changes, so that sessions see the host's version again.
func (s *Shelf) Reject(sel Selection) (outcome api.Decided, err error) {
	outcome.Paths = []string{}
	if err := s.eachChange(sel, func(Change) error { return nil }); err != nil {
		return outcome, err
	}
	err = s.eachChange(sel, func(c Change) error {
		note(&outcome, s.Display(c.Path), textOf(c.store.drop(c)))
		return nil
	})
	return outcome, err
}

func (st *Store) drop(c Change) error {
	s := c.slot
	st.modified = true
	switch {
	case s.Form == asGitConfig && c.saved != "":
		s.DisplacedKeys = nil
	case s.Form == asGitConfig:
		return st.rewriteCopy(s, version{Node: s.Base[""], Data: s.Text, Perm: 0o644}, func([]byte) []byte { return s.Text })
	case c.saved != "":
		st.forget(c)
	case c.broken != nil && s.Form == asDir:
		return st.emptyCopy(s)
	default:
		// Without the name in the copy or in the base, the next sync takes it for the host's new file.
		delete(s.Base, c.name)
		if s.Form == asFile {
			return st.markDeleted(s, "")
		}
		return st.removeFromCopy(c)
	}
	return nil
}

func (st *Store) removeFromCopy(c Change) error {
	if !c.New.HasContent() {
		return nil
	}
	err := remove(c.file())
	for name := parentName(c.name); name != "" && c.slot.Base[name].Kind != Dir; name = parentName(name) {
		_ = removeDir(st.copyOf(c.slot) + name)
	}
	return err
}

func (st *Store) emptyCopy(s *slot) error {
	entries, err := os.ReadDir(st.copyOf(s))
	for _, entry := range entries {
		err = cmp.Or(err, remove(st.copyOf(s)+"/"+entry.Name()))
	}
	s.Base = Tree{}
	return err
}
