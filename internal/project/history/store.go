// Package history keeps checkpoints of a project, and puts back what changed between two of
// them. In the state directory it has:
//
//	history/version        the format of all that follows
//	history/NAME-HASH/     a Store, for one project; whoever uses it locks the directory
//	  project              the project's path
//	  index                the latest checkpoint, the entries, and where each chunk is (index.go)
//	  packs/N              compressed chunks of content, each stored once (packs.go)
//	  running/RANDOM       the commands that a supervisor has running (markers.go)
//
// Only the latest checkpoint is stored whole. An entry has the earlier and the later node of
// each name that it changed.
//
//	checkpoint.go  makes a checkpoint, by scan.go, rules.go, versions.go and save.go
//	budget.go      decides what fits, and collect.go drops what no longer does
//	undo.go        undoes an entry, by plan.go, planted.go and restore.go
//	list.go        describes the entries, and diff.go one of them
package history

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/project/held"
)

const formatVersion = "1\n"

// Options are what stores are opened with: the same as for held changes.
type Options struct{ held.Options }

func (o Options) dir() string { return string(o.State) + "/history" }

func (o Options) dirOf(projectDir string) string { return o.dir() + "/" + project.Name(projectDir, "") }

// Has reports whether a project has a history.
func (o Options) Has(projectDir string) bool {
	return unix.Access(o.dirOf(projectDir)+"/index", unix.F_OK) == nil
}

// A Store is one project's history, which need not exist yet. Other supervisors may use it
// too, but one value serves only one goroutine at a time.
type Store struct {
	Options
	dir, project string
	// id tells this value's checkpoints from those of other supervisors.
	id      string
	flusher flusher
	// pagesChecked says that this value has looked at all of the index's pages once.
	pagesChecked atomic.Bool
	// retryAt is when files that did not fit may be tried again, and recheckHeld says that the
	// held versions may have been read while they were being written.
	retryAt     time.Time
	recheckHeld bool
}

// Open returns the store of a project, given by its real path.
func (o Options) Open(projectDir string) *Store {
	return &Store{Options: o, dir: o.dirOf(projectDir), project: projectDir, id: rand.Text()}
}

// Close ends this use.
func (s *Store) Close() { s.flusher.stop() }

// use calls work in a transaction, which it commits if work succeeds.
func (s *Store) use(work func(*index) error) error {
	if err := s.ensure(); err != nil {
		return err
	}
	lock, err := filelock.Dir(s.dir)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	err = shield(func() error {
		x, err := openIndex(s)
		if err != nil {
			return err
		}
		defer x.close()
		if err := work(x); err != nil {
			return err
		}
		return x.commit()
	})
	if errors.Is(err, errDamaged) {
		return fmt.Errorf("%w; `opty clean --history` starts a new one", err)
	}
	return err
}

func (s *Store) ensure() error {
	if version, _ := os.ReadFile(s.Options.dir() + "/version"); string(version) == formatVersion && unix.Access(s.dir+"/running", unix.R_OK|unix.W_OK) == nil {
		return nil
	}
	if err := s.State.CheckVersion(s.Options.dir(), formatVersion); err != nil {
		return err
	}
	return cmp.Or(s.State.Make(s.dir+"/packs"), os.WriteFile(s.dir+"/project", []byte(s.project), 0o600), s.State.Make(s.dir+"/running"))
}

// A name is "." for the project, "./" and more for a path in it, and absolute for a path in a
// git directory elsewhere. That of a held version is "@", the profile, ":" and the host's name.

func (s *Store) pathOf(name string) string {
	if rest, ok := strings.CutPrefix(name, "."); ok {
		return s.project + rest
	}
	return name
}

func (s *Store) nameOf(path string) string {
	if pathname.Within(path, s.project) {
		return "." + path[len(s.project):]
	}
	return path
}

func isHeld(name string) bool { return name[0] == '@' }

func heldName(profile, name string) string { return "@" + profile + ":" + name }

func profileOf(name string) string { return name[1:strings.IndexByte(name, ':')] }

// hostName returns the name that a held version stands for. Any other name is its own.
func hostName(name string) string {
	if isHeld(name) {
		_, name, _ = strings.Cut(name, ":")
	}
	return name
}

// display is a name as people write it, not yet escaped.
func (s *Store) display(name string) string {
	switch {
	case isHeld(name):
		return s.display(hostName(name)) + " (held)"
	case strings.HasPrefix(name, s.Home+"/"):
		return "~" + name[len(s.Home):]
	}
	return strings.TrimPrefix(name, "./")
}

func split(name string) (dir, base string) {
	i := strings.LastIndexByte(name, '/')
	return name[:max(i, 0)], name[i+1:]
}

func parentOf(name string) string {
	dir, _ := split(name)
	return dir
}

// isOurFault tells a lack of resources from a file that cannot be read.
func isOurFault(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
}
