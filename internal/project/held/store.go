package held

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/policy/gitconfig"
)

// A form says how a slot is shown. The values are part of the stored format.
type form uint8

const (
	// asFile and asDir are copies that are mounted at the path.
	asFile form = iota
	asDir
	// asGitConfig is a symlink there, since git replaces its config by a rename, and does that
	// where the link leads. It is compared with the host's by key.
	asGitConfig
)

// A slot is one held path. Its exported fields are part of the stored format.
type slot struct {
	// Path is the host's, and Tree the writable tree that it is in.
	Path, Tree string
	Form       form
	Scope
	// Copy is the copy's name.
	Copy string
	// Pattern makes git ignore the path.
	Pattern string

	// Base is the host's version as the copy last took it on, and Text its content for git's
	// config. What the copy has besides is a held change.
	Base Tree
	Text []byte
	// Placeholder says that opty made what the host has, so that it stands for nothing.
	Placeholder bool
	// Deleted says that sessions have removed the name, and Link that they then made it a symlink.
	Deleted bool
	Link    string
	// Displaced and DisplacedKeys are held changes that sessions no longer see, because the
	// host has changed the same thing since.
	Displaced     []displaced
	DisplacedKeys []gitconfig.Change
}

type displaced struct {
	Entry
	// Name is the one in the slot's trees, and Saved names the file with the content.
	Name, Saved string
}

type manifest struct {
	Slots map[string]*slot
	// Ignores has the user's part of each ignore file.
	Ignores map[string]string
	// Seen has the IDs of the changes that the user has reviewed.
	Seen map[string]bool
}

// A Store is the copies that some sessions share. Other supervisors may use it too, but
// one value serves only one goroutine at a time.
type Store struct {
	*Shelf
	// Scanner reads the host's versions and the copies.
	Scanner Scanner
	dir     string
	private bool
	// disposable has Close remove the store if it holds no change.
	disposable bool
	// use has the shared lock on the copies. Alone is set in the first transaction if nobody
	// else has one, so that no sandbox has a copy mounted.
	use   *os.File
	alone bool

	manifest
	// stored is the manifest as it is on disk, and modified says that ours differs.
	stored   []byte
	modified bool

	// These are what the last sync found.
	changes []Change
	unheld  map[string]error
	busy    bool
}

// Open returns the store that the shelf's sessions share, or a new one for a private session.
func (s *Shelf) Open(private bool) *Store {
	if private {
		return s.store(randomName())
	}
	return s.store(sharedStore)
}

func (s *Shelf) store(name string) *Store {
	return &Store{Shelf: s, dir: s.dir + "/stores/" + name, private: name != sharedStore, disposable: name != sharedStore}
}

// Dirs returns the directories in which a change makes the store out of date, besides those
// that the scanner visits.
func (st *Store) Dirs() []string {
	dirs := []string{st.dir, st.dir + "/copies", st.common + "/warnings"}
	trees, _ := os.ReadDir(st.dir + "/trees")
	for _, tree := range trees {
		dirs = append(dirs, st.dir+"/trees/"+tree.Name())
	}
	return dirs
}

// Close ends this use. It removes a private store that holds no change and has no other user.
func (st *Store) Close() {
	if st.disposable {
		if lock, err := filelock.Dir(st.dir); err == nil {
			defer filelock.Release(lock)
			if st.load() == nil && st.isOnlyUser() {
				if st.syncAll(nil); len(st.changes) == 0 {
					_ = remove(st.dir)
				}
			}
		}
	}
	filelock.Release(st.use)
}

// transact calls work while no other process changes the store, and saves the manifest.
func (st *Store) transact(work func() error) error {
	lock, err := st.lock()
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	isNew := !st.isWhole()
	if isNew {
		if err := st.ensure(st.dir+"/trees", st.dir+"/copies"); err != nil {
			return err
		}
	}
	st.alone = isNew && st.isOnlyUser()
	if err := cmp.Or(st.load(), st.finishJournal()); err != nil {
		return err
	}
	err = work()
	return cmp.Or(st.save(), err)
}

// lock makes the store's directory if need be.
func (st *Store) lock() (*os.File, error) {
	return despiteRemoval(func() (*os.File, error) {
		if !st.isWhole() {
			if err := st.ensure(st.dir); err != nil {
				return nil, err
			}
		}
		return filelock.Dir(st.dir)
	})
}

// isWhole reports whether the copies that we use are still the store's.
func (st *Store) isWhole() bool { return filelock.IsAt(st.use, st.dir+"/copies") }

// isOnlyUser marks the copies as in use, and reports whether they have no other user. It needs the lock.
func (st *Store) isOnlyUser() bool {
	if !st.isWhole() {
		filelock.Release(st.use)
		st.use, _ = os.Open(st.dir + "/copies")
	}
	alone := unix.Flock(int(st.use.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil
	_ = unix.Flock(int(st.use.Fd()), unix.LOCK_SH)
	return alone
}

func (st *Store) load() error {
	data, err := os.ReadFile(st.dir + "/manifest")
	if !isDoneOrGone(err) {
		return err
	}
	if st.Slots != nil && !st.modified && len(data) > 0 && bytes.Equal(data, st.stored) {
		return nil
	}
	st.manifest, st.stored, st.modified = manifest{map[string]*slot{}, map[string]string{}, map[string]bool{}}, nil, false
	if err == nil {
		if err := gob.NewDecoder(bytes.NewReader(data)).Decode(&st.manifest); err != nil {
			st.Slots = nil
			return fmt.Errorf("the held changes of this project are damaged (%w). Take what you need from %s, and remove that directory", err, st.dir)
		}
	}
	st.stored = data
	return nil
}

func (st *Store) save() error {
	if !st.modified {
		return nil
	}
	var data bytes.Buffer
	err := cmp.Or(gob.NewEncoder(&data).Encode(st.manifest), st.updateIgnores())
	if err == nil {
		err = replace(st.dir+"/manifest", textFile(data.Bytes()))
	}
	if err != nil {
		return fmt.Errorf("keep held changes: %w", err)
	}
	st.stored, st.modified = data.Bytes(), false
	return nil
}

// sweep removes what nothing uses: the slots that hold no change and are not wanted, and
// the files that belong to no slot. No sandbox may have any of them mounted.
func (st *Store) sweep(wanted map[string]bool) {
	kept := map[string]bool{}
	for _, c := range st.changes {
		wanted[c.slot.Path], kept[shownName(c.New)] = true, true
	}
	for path, s := range st.Slots {
		if !wanted[path] {
			delete(st.Slots, path)
			st.modified = true
			continue
		}
		kept[s.Copy] = true
		for _, d := range s.Displaced {
			kept[d.Saved] = true
		}
	}
	files, _ := filepath.Glob(pathname.EscapeGlob(st.dir) + "/trees/*/*")
	for _, dir := range []string{"copies", "displaced", "shown"} {
		more, _ := filepath.Glob(pathname.EscapeGlob(st.dir) + "/" + dir + "/*")
		files = append(files, more...)
	}
	for _, file := range files {
		if name, _, _ := strings.Cut(filepath.Base(file), "."); !kept[name] {
			_ = remove(file)
		}
	}
}
