package history

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"opencode-pty-supervisor/internal/filelock"
)

// Projects returns those that have a history.
func (o Options) Projects() (projects []string) {
	entries, _ := os.ReadDir(o.dir())
	for _, entry := range entries {
		if recorded, _ := os.ReadFile(o.dir() + "/" + entry.Name() + "/project"); o.dirOf(string(recorded)) == o.dir()+"/"+entry.Name() {
			projects = append(projects, string(recorded))
		}
	}
	return projects
}

// Expire drops the entries that are too old at that time. It removes a store that has had no
// checkpoint for as long, unless a supervisor has it in use.
func (s *Store) Expire(now time.Time) error {
	if !s.Has(s.project) {
		return nil
	}
	return s.use(func(x *index) error {
		others := x.readMarkers()
		if now.Sub(x.Saved) > Lifetime && !others.anyLives {
			return s.removeLocked()
		}
		return x.collectIfDue(others.runs, now)
	})
}

// Remove removes the whole store, and reports whether there was one.
func (s *Store) Remove() (bool, error) {
	lock, err := filelock.Dir(s.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer filelock.Release(lock)
	return true, s.removeLocked()
}

// removeLocked leaves no index without its packs if it is interrupted, and no packs without a project.
func (s *Store) removeLocked() error {
	return cmp.Or(os.RemoveAll(s.dir+"/index"), os.RemoveAll(s.dir+"/packs"), os.RemoveAll(s.dir))
}
