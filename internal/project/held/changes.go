package held

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"

	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// A Change is a file or symlink that differs between the host and the sessions.
type Change struct {
	// Path is the host's.
	Path     string
	Old, New Entry
	// Keys are what differs in git's config.
	Keys []gitconfig.Change
	// Displaced says that the host has changed the same thing since.
	Displaced bool

	store *Store
	slot  *slot
	// name is the one in the slot's trees.
	name string
	// saved has the content of a change that sessions no longer see.
	saved string
	// broken is why the slot's copy cannot be compared.
	broken error
}

// Changes returns what the last sync found, sorted by held path.
func (st *Store) Changes() []Change { return st.changes }

// Refusal says why the change cannot be accepted, or is "".
func (c Change) Refusal() string {
	switch {
	case c.broken != nil:
		return "its held version cannot be used: " + c.broken.Error()
	case c.Displaced:
		return "the host's version has changed since it was held"
	}
	return ""
}

// IsOverPlaceholder reports whether the host has only a placeholder for the changed path.
func (c Change) IsOverPlaceholder() bool {
	return c.slot.Placeholder && c.store.IsPlaceholder(c.slot.Path)
}

// contentOf leaves out directories, which count only for what is in them.
func contentOf(n Node) Entry {
	if !n.HasContent() {
		return Entry{}
	}
	return n.Entry
}

func (st *Store) liveChanges(s *slot, host, inside Tree) (changes []Change) {
	for _, name := range namesOf(s.Base, inside) {
		c := Change{Path: s.Path + name, Old: contentOf(host[name]), New: contentOf(inside[name]), store: st, slot: s, name: name}
		base := contentOf(s.Base[name])
		if c.New == base || c.New == c.Old || s.Placeholder && !c.New.HasContent() {
			continue
		}
		isGone := host[""].Kind != s.Base[""].Kind
		c.Displaced = (c.Old != base || isGone) && (!s.Placeholder || s.Form == asFile || host[""].Kind != Absent)
		changes = append(changes, c)
	}
	return changes
}

// displacedChanges forgets those that the host has come to agree with.
func (st *Store) displacedChanges(s *slot, host Tree) (changes []Change) {
	for _, d := range slices.Clone(s.Displaced) {
		c := Change{Path: s.Path + d.Name, Old: contentOf(host[d.Name]), New: d.Entry, Displaced: true, store: st, slot: s, name: d.Name, saved: d.Saved}
		if c.New == c.Old {
			st.forget(c)
		} else {
			changes = append(changes, c)
		}
	}
	return changes
}

func (st *Store) forget(c Change) {
	c.slot.Displaced = slices.DeleteFunc(c.slot.Displaced, func(d displaced) bool { return d.Saved == c.saved })
	_, st.modified = os.Remove(st.dir+"/displaced/"+c.saved), true
}

// file returns the host's path of the held version.
func (c Change) file() string {
	switch {
	case c.saved != "":
		return c.store.dir + "/displaced/" + c.saved
	case c.slot.Link != "":
		return c.store.coverOf(c.slot)
	}
	return c.store.copyOf(c.slot) + c.name
}

// read returns the held version as it is now, which may no longer be New.
func (c Change) read() (version, error) {
	if !c.New.HasContent() {
		return version{}, nil
	}
	v, err := read(c.file())
	if c.saved != "" {
		v.Kind, v.Exec = c.New.Kind, c.New.Exec
	}
	return v, err
}

// readHost takes a placeholder for no file.
func (c Change) readHost() (version, error) {
	if c.slot.Form == asFile && c.IsOverPlaceholder() {
		return version{}, nil
	}
	return read(c.Path)
}

// Digest tells apart all that can differ in a change.
func (c Change) Digest() [32]byte {
	return sha256.Sum256(fmt.Appendf(nil, "%q %v %v %q %q", c.Path, c.Old, c.New, c.Keys, c.Refusal()))
}
