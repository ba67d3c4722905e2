package held

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/policy"

	"golang.org/x/sys/unix"
)

// The limits for one held path.
const (
	maxEntries = 20_000
	maxBytes   = 64 << 20
)

// errTooLarge is about a path that is past the limits.
var errTooLarge = fmt.Errorf("it has more than %d files or %d MiB", maxEntries, maxBytes>>20)

// A Kind is a type of file.
type Kind uint8

// The kinds. Sockets, pipes and devices count as absent.
const (
	Absent Kind = iota
	File
	Link
	Dir
	// OmittedFile and OmittedDir exist, and are not looked into.
	OmittedFile
	OmittedDir
)

// An Entry is all about a path that counts as a change. As in git, the only permission is to execute.
type Entry struct {
	Kind Kind
	Exec bool
	// Sum is the SHA-256 of a file's content or a link's text.
	Sum [32]byte
}

// HasContent reports whether the entry is a file or a symlink.
func (e Entry) HasContent() bool { return e.Kind == File || e.Kind == Link }

// A Node is an entry with its mtime and ctime, in nanoseconds.
type Node struct {
	Entry
	Modified, Changed int64
}

func nodeOf(stat *unix.Stat_t) Node {
	n := Node{Modified: stat.Mtim.Nano(), Changed: stat.Ctim.Nano()}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
		n.Kind, n.Exec = File, stat.Mode&0o100 != 0
	case unix.S_IFLNK:
		n.Kind = Link
	case unix.S_IFDIR:
		n.Kind = Dir
	}
	return n
}

// A Tree has what is at a path and beneath it. A name is "" for the path itself, and
// otherwise begins with a slash.
type Tree map[string]Node

// A Scope says which names are no part of a tree.
type Scope struct {
	// Omit are names without their first slash.
	Omit []string
	// OmitSamples leaves out the names that end in .sample, as if they were absent.
	OmitSamples bool
}

// A Scanner reads trees. It reads a file again only if that may have changed.
type Scanner struct {
	// Visit, if set, is given each directory before it is listed.
	Visit func(dir string)
	sums  map[stamp][32]byte
}

type stamp struct {
	device, inode           uint64
	size, modified, changed int64
}

// Scan returns what is at a path of the host's. With an error, that is only a part.
func (s *Scanner) Scan(root string, scope Scope) (Tree, error) { return s.scan(root, scope, false) }

// scan gives itself access to a tree that is ours.
func (s *Scanner) scan(root string, scope Scope, ours bool) (Tree, error) {
	if s.sums == nil || len(s.sums) > 10*maxEntries {
		s.sums = map[stamp][32]byte{}
	}
	w := walk{Scanner: s, Scope: scope, root: root, ours: ours, tree: Tree{}}
	handle, err := nofollow.Open(root, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err == nil {
		defer handle.Close()
		err = w.add(handle, "", "")
	}
	if isDoneOrGone(err) {
		err = nil
	}
	return w.tree, err
}

type walk struct {
	*Scanner
	Scope
	root  string
	ours  bool
	tree  Tree
	bytes int64
}

// add records the entry base of dir under name.
func (w *walk) add(dir *os.File, base, name string) (err error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(int(dir.Fd()), base, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "examine", Path: w.root + name, Err: err}
	}
	n := nodeOf(&stat)
	switch omitted := name != "" && slices.Contains(w.Omit, name[1:]); {
	case len(w.tree) >= maxEntries || len(w.root)+len(name) >= unix.PathMax/2:
		return errTooLarge
	case omitted && n.Kind == Dir:
		n.Entry = Entry{Kind: OmittedDir}
	case omitted && n.Kind != Link:
		n.Entry = Entry{Kind: OmittedFile}
	case n.Kind == Absent:
		return nil
	case n.Kind == Dir:
		if w.ours && stat.Mode&0o700 != 0o700 {
			grantAccess(w.root+name, 0o700)
		}
		w.tree[name] = n
		return w.list(name)
	default:
		if n.Sum, err = w.sum(name, &stat); err != nil {
			return err
		}
	}
	w.tree[name] = n
	return nil
}

func (w *walk) list(name string) error {
	if w.Visit != nil {
		w.Visit(w.root + name)
	}
	dir, err := nofollow.Open(w.root+name, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	bases, _ := dir.Readdirnames(maxEntries + 1)
	if len(bases) > maxEntries {
		return errTooLarge
	}
	for _, base := range bases {
		if w.OmitSamples && strings.HasSuffix(base, ".sample") {
			continue
		}
		if err := w.add(dir, base, name+"/"+base); !isDoneOrGone(err) {
			return err
		}
	}
	return nil
}

func (w *walk) sum(name string, stat *unix.Stat_t) ([32]byte, error) {
	if w.bytes += stat.Size; w.bytes > maxBytes {
		return [32]byte{}, errTooLarge
	}
	key := stamp{stat.Dev, stat.Ino, stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano()}
	if sum, known := w.sums[key]; known {
		return sum, nil
	}
	if w.ours && stat.Mode&0o400 == 0 {
		grantAccess(w.root+name, 0o400)
	}
	settled := policy.Settled(key.changed)
	v, err := read(w.root + name)
	if err == nil && settled && v.Changed == key.changed {
		w.sums[key] = v.Sum
	}
	return v.Sum, err
}
