package held

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/pathname"
)

// Accept waits up to lockWait for git to release its config.
const lockWait, lockRetry = time.Second, 2 * time.Millisecond

var (
	errChanged = errors.New("it has just changed; run `opty review` again")
	errInUse   = errors.New("a file can become a symlink, or the reverse, only while no session runs in the project")
	// Replacing the link would drop the guards that running sessions have on it.
	errPlaceholder = errors.New("a file can take the place of a placeholder only while no session runs in the project; `opty ls` lists them")
)

// Accept applies changes to the host. If the user has not reviewed one of them as it is
// now, it applies none. With ids, those stand for all that the user has reviewed.
func (s *Shelf) Accept(sel Selection, ids []string) (outcome api.Decided, err error) {
	outcome.Paths = []string{}
	// objection says what keeps a change from counting as reviewed.
	objection := func(c Change) string {
		r, name := c.report(), Names([]string{s.Display(c.Path)})
		switch id := r.id(); {
		case ids == nil && !c.store.Seen[id], ids != nil && !slices.Contains(ids, id):
			return "you have not seen the present version of " + name + "; run `opty review` first"
		case r.partial && len(sel) == 0:
			return "the review could not show all of " + name + "; check it, and give `opty accept` its path"
		}
		return ""
	}
	var unseen string
	err = s.eachChange(sel, func(c Change) error {
		if unseen == "" && c.Refusal() == "" {
			unseen = objection(c)
		}
		return nil
	})
	if err != nil || unseen != "" {
		outcome.Refused = []string{"nothing was accepted, because " + unseen}
		return outcome, err
	}
	// What a key activates may be a file that is about to be accepted, so all are checked first.
	err = s.eachStore(func(st *Store) error {
		changes := slices.DeleteFunc(slices.Clone(st.changes), func(c Change) bool { return !sel.has(c.Path) })
		refusals := make([]string, len(changes))
		for i, c := range changes {
			if refusals[i] = c.Refusal(); refusals[i] != "" {
				refusals[i] += ". Make the change by hand if you still want it, and run `opty reject`"
			} else if objection(c) != "" {
				refusals[i] = errChanged.Error()
			}
		}
		for _, i := range deletionsFirst(changes) {
			if refusals[i] == "" {
				refusals[i] = textOf(st.applyPatiently(changes[i]))
			}
		}
		for i, c := range changes {
			note(&outcome, s.Display(c.Path), refusals[i])
		}
		return nil
	})
	return outcome, err
}

// deletionsFirst returns indexes, since a file may take the place of a directory, or the reverse.
func deletionsFirst(changes []Change) (order []int) {
	for _, wanted := range []bool{false, true} {
		for i, c := range changes {
			if c.New.HasContent() == wanted {
				order = append(order, i)
			}
		}
	}
	return order
}

func (st *Store) applyPatiently(c Change) error {
	for deadline := time.Now().Add(lockWait); ; time.Sleep(lockRetry) {
		if err := st.apply(c); !errors.Is(err, errLocked) || time.Now().After(deadline) {
			return err
		}
	}
}

// apply writes what it has in memory, once that has proved to be the change.
func (st *Store) apply(c Change) error {
	s := c.slot
	if s.Form == asGitConfig {
		return st.writeKeys(s, c.Keys)
	}
	v, err := c.read()
	old, oldErr := c.readHost()
	if err := cmp.Or(err, oldErr); err != nil || v.Entry != c.New || old.Entry != c.Old {
		return cmp.Or(err, errChanged)
	}
	v.Perm = permFor(old, v)
	switch {
	case !v.HasContent():
		err = st.removeFromHost(c)
	case c.name != "":
		err = placeInDir(c, v)
	case old.Kind == File && v.Kind == File:
		err = st.writeInPlace(c.Path, old, v, "")
	case c.IsOverPlaceholder() && st.InUse():
		err = errPlaceholder
	case old.HasContent() && st.InUse():
		err = errInUse
	default: // a temporary name here would be open to sessions
		err = cmp.Or(remove(c.Path), create(c.Path, v))
	}
	if err != nil {
		return err
	}
	if s.Base[c.name], s.Placeholder, st.modified = v.Node, false, true; !v.HasContent() {
		delete(s.Base, c.name)
	}
	return nil
}

// permFor keeps a file's permissions, apart from the right to execute, which the user has
// reviewed. Nobody but its owner can write a new one.
func permFor(old, v version) uint32 {
	switch {
	case old.Kind != File:
		return v.Perm&0o755 | 0o400
	case old.Exec == v.Exec:
		return old.Perm
	case v.Exec:
		return old.Perm | 0o100 | old.Perm&0o044>>2
	}
	return old.Perm &^ 0o111
}

// placeInDir puts a file in a held directory of the host's. It takes the place of nothing
// whose deletion has not been accepted.
func placeInDir(c Change, v version) error {
	for dir := filepath.Dir(c.Path); pathname.Within(dir, c.slot.Path); dir = filepath.Dir(dir) {
		if info, err := os.Lstat(dir); err == nil && !info.IsDir() {
			return fmt.Errorf("%s is in its way", dir)
		}
	}
	inTheWay, _ := c.store.Scanner.Scan(c.Path, Scope{})
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(inTheWay))) {
		if inTheWay[name].Kind != Dir {
			continue
		}
		if err := removeDir(c.Path + name); err != nil {
			return err
		}
	}
	if err := makeDirs(filepath.Dir(c.slot.Path), filepath.Dir(c.Path)); err != nil {
		return err
	}
	return replace(c.Path, v)
}

// removeFromHost also removes the directories that sessions have removed, once they are empty.
// The held one itself stays while sessions run, since their guards are on it.
func (st *Store) removeFromHost(c Change) error {
	if err := remove(c.Path); err != nil {
		return err
	}
	for name := c.name; name != ""; {
		name = parentName(name)
		_, err := os.Lstat(st.copyOf(c.slot) + name)
		if isKept := err == nil && (name != "" || !c.slot.Deleted || st.InUse()); isKept || removeDir(c.slot.Path+name) != nil {
			break
		}
		delete(c.slot.Base, name)
	}
	return nil
}
