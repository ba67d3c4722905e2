package held

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Shelves can overlap: a linked worktree shares git's config with its main checkout, one
// project can lie in another, and profiles share all. Git's index is common to them, so a
// session has to be told of the held changes that it does not see.

// publish lists the project, the profile and the changed paths, each ended by a NUL.
func (st *Store) publish() {
	if st.private {
		return
	}
	file, text := st.pendingDir()+"/"+filepath.Base(st.Shelf.dir), st.project+"\x00"+st.profile+"\x00"
	for _, c := range st.changes {
		text += c.Path + "\x00"
		if len(text) > 64<<10 {
			break
		}
	}
	switch old := Read(file); {
	case len(st.changes) == 0 && old != nil:
		_ = os.Remove(file)
	case len(st.changes) > 0 && string(old) != text && st.State.Make(st.pendingDir()) == nil:
		// It is made in the store, so that a crash leaves nothing here. Only a notice rests on it.
		_, _ = os.WriteFile(st.dir+"/pending", []byte(text), 0o600), os.Rename(st.dir+"/pending", file)
	}
}

func (o Options) pendingDir() string { return o.dir() + "/pending" }

// An Elsewhere is some changes that another store holds.
type Elsewhere struct {
	Project, Profile string
	Paths            []string
}

// Elsewhere returns the changes that other shared stores held at their last sync, to paths
// that this store has copies of.
func (st *Store) Elsewhere() (all []Elsewhere) {
	entries, _ := os.ReadDir(st.pendingDir())
	for _, entry := range entries {
		if entry.Name() != filepath.Base(st.Shelf.dir) || st.private {
			if e := st.readPending(entry.Name()); len(e.Paths) > 0 {
				all = append(all, e)
			}
		}
	}
	return all
}

// Recheck returns what is left of the changes, now that their store has seen the host as it is.
func (st *Store) Recheck(e Elsewhere) Elsewhere {
	shelf := st.Options.Shelf(e.Project, e.Profile)
	if !shelf.Exists() {
		return Elsewhere{}
	}
	other := shelf.store(sharedStore)
	defer other.Close()
	_ = other.transact(func() error { other.syncAll(nil); return nil }) // the old list then stands
	return st.readPending(filepath.Base(shelf.dir))
}

func (st *Store) readPending(name string) Elsewhere {
	fields := strings.Split(string(Read(st.pendingDir()+"/"+name)), "\x00")
	if len(fields) < 3 {
		return Elsewhere{}
	}
	return Elsewhere{fields[0], fields[1], slices.Compact(slices.DeleteFunc(fields[2:], func(path string) bool {
		for len(path) > 1 && !st.Has(path) {
			path = filepath.Dir(path)
		}
		return len(path) <= 1
	}))}
}
