// Package held keeps the sessions' own versions of protected paths, and applies the
// differences to the host when the user accepts them. In the state directory it has:
//
//	held/version             the format of all that follows
//	held/pending/NAME-HASH   the paths that a shelf's shared store has changes to, for the sessions of other shelves
//	held/doubted/HASH        marks a protected path, or the file there, that a session may have written on the host
//	held/vouched/HASH        the inode and birth of one that the user has vouched for; its ctime says when
//	held/NAME-HASH/          a Shelf, for one project and profile
//	  project                the project's path, and any profile after a NUL
//	  warnings/HASH          a Warning that the user has not seen
//	  running/RANDOM         a Marker, locked by a supervisor that may have sessions there
//	  stores/shared/         a Store; each private session has another, with a random name
//	    manifest             its slots; whoever changes anything in the store locks the directory
//	    journal              a write to a file of the host's that is under way
//	    copies/RANDOM        a slot's copy, or a symlink that is shown for it; a shared lock marks them in use
//	    trees/HASH/          what those symlinks lead to, for one writable tree
//	    ignores/HASH         the user's patterns for git to ignore, and the deleted slots'
//	    displaced/RANDOM     a held version of a file that the host has changed since
//	    shown/HASH           a held version that is too large for a review to show
//
// All profiles share the warnings/ and running/ of the shelf that has no profile.
//
// Sessions write the copies and trees/HASH/ at any time. So nothing here follows a symlink
// in them, and what reaches the host is first read into memory, and checked there.
package held

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/project"
)

const (
	formatVersion = "1\n"
	sharedStore   = "shared"
)

// Options are what shelves are opened with.
type Options struct {
	State project.Dir
	// Home is the user's.
	Home string
	// IsPlaceholder reports whether a path is an inert file that opty has made.
	IsPlaceholder func(path string) bool
}

// A Shelf is all that is held for one project and profile. It need not exist yet.
type Shelf struct {
	Options
	// common is the directory of the project's shelf without a profile.
	dir, common, project, profile string
}

// Shelf returns that of a project and profile.
func (o Options) Shelf(projectDir, profile string) *Shelf {
	return &Shelf{o, o.dir() + "/" + project.Name(projectDir, profile), o.dir() + "/" + project.Name(projectDir, ""), projectDir, profile}
}

func (o Options) dir() string { return string(o.State) + "/held" }

// Exists reports whether a session has ever run for the shelf's project and profile.
func (s *Shelf) Exists() bool { return unix.Access(s.dir, unix.F_OK) == nil }

// ensure makes the shelf and some directories in it.
func (s *Shelf) ensure(dirs ...string) error {
	err := cmp.Or(s.State.Make(s.dir), s.State.Make(s.common+"/warnings"), s.State.CheckVersion(s.Options.dir(), formatVersion))
	if err == nil {
		err = cmp.Or(createOnce(s.dir+"/project", s.project+"\x00"+s.profile), createOnce(s.common+"/project", s.project))
	}
	for _, dir := range dirs {
		err = cmp.Or(err, s.State.Make(dir))
	}
	if err != nil {
		return fmt.Errorf("keep held changes: %w", err)
	}
	return nil
}

// despiteRemoval repeats a function that makes a directory and then takes hold of it. In between,
// a review or a clean may find the directory unused, and remove it.
func despiteRemoval(take func() (*os.File, error)) (file *os.File, err error) {
	const attempts = 100
	for range attempts {
		if file, err = take(); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	return file, err
}

func createOnce(path, content string) error {
	if info, err := os.Lstat(path); err == nil && info.Size() > 0 {
		return nil
	}
	return os.WriteFile(path, []byte(content), 0o600)
}

// eachStore brings each store up to date with the host, and calls work while it is locked.
func (s *Shelf) eachStore(work func(*Store) error) error {
	entries, _ := os.ReadDir(s.dir + "/stores")
	for _, entry := range entries {
		st := s.store(entry.Name())
		err := st.transact(func() error {
			st.syncAll(nil)
			err := work(st)
			st.syncAll(nil)
			return err
		})
		// A private store goes when its session ends, which may be now.
		if st.Close(); err != nil && (!st.private || !errors.Is(err, fs.ErrNotExist)) {
			return err
		}
	}
	return nil
}

// Clean removes the shelves of a project, or of all if that is empty, unless they are in use
// or have something for the user to see. It returns the projects that have held changes.
func (o Options) Clean(projectDir string) (holding []string, err error) {
	records, _ := filepath.Glob(pathname.EscapeGlob(o.dir()) + "/*/project")
	for _, file := range records {
		recorded, profile, _ := strings.Cut(string(Read(file)), "\x00")
		if projectDir != "" && recorded != projectDir {
			continue
		}
		s, holds := o.Shelf(recorded, profile), false
		s.dir = filepath.Dir(file)
		if since, forget := s.Abandoned(); since == 0 {
			forget()
		}
		failure := s.eachStore(func(st *Store) error {
			holds = holds || len(st.changes) > 0
			st.disposable = true
			return nil
		})
		if err = errors.Join(err, failure); holds {
			holding = append(holding, s.project)
		}
		// These fail unless the directory is empty.
		if !slices.ContainsFunc([]string{"stores", "warnings", "running"}, func(name string) bool {
			return !isDoneOrGone(os.Remove(s.dir + "/" + name))
		}) {
			_, _ = os.Remove(file), os.Remove(s.dir)
		}
	}
	_ = os.Remove(o.pendingDir())
	return holding, err
}

// Display shortens a path for people, as the policy does.
func (s *Shelf) Display(path string) string {
	if rest, ok := strings.CutPrefix(path, s.project+"/"); ok {
		return rest
	}
	if rest, ok := strings.CutPrefix(path, s.Home+"/"); ok {
		return "~/" + rest
	}
	return path
}
