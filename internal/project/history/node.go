package history

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"os"

	"golang.org/x/sys/unix"
)

// A reason says why something is left out. The values are part of the stored format.
type reason uint8

const (
	saved reason = iota
	ignored
	overBudget
	unreadable
	// late is for what a command may have changed before a checkpoint reached it.
	late
	tooMany
)

var reasonTexts = [...]string{
	ignored:    "ignored",
	overBudget: "too large for the history's budget",
	unreadable: "unreadable",
	late:       "not saved in time",
	tooMany:    "past the limit of 500,000 files, or of 4,000 bytes in a path",
}

// Flags are part of the stored format too.
type flags uint8

const (
	// partial is an ignored directory, in which only what is tracked or was saved is covered.
	partial flags = 1 << iota
	// planted content may have been written by a session.
	planted
	// racy content may have changed again within one tick of the file system's clock.
	racy
	// linked files have another name, through which they change without an event in their directory.
	linked
	// gitKeys and deletion are kinds of held version.
	gitKeys
	deletion
)

// A sum names a chunk of content.
type sum = [sha256.Size]byte

// A node is what a checkpoint knows of a name. The zero node is an absent one.
type node struct {
	mode  uint32
	left  reason
	flags flags
	// The stamp tells whether a file needs reading again. A directory has only its inode.
	stamp
	// content is a symlink's text, or the sums of a file's chunks.
	content string
	// meaning is set for git's index, of which git rewrites much without changing anything,
	// and for an info/exclude that lists placeholders.
	meaning string
}

type stamp struct{ size, modified, changed, inode int64 }

var ourUID = uint32(os.Geteuid())

// nodeOf takes sockets, pipes and devices for absent.
func nodeOf(stat *unix.Stat_t) node {
	n := node{mode: stat.Mode, stamp: stamp{stat.Size, stat.Mtim.Nano(), stat.Ctim.Nano(), int64(stat.Ino)}}
	switch {
	case n.isDir():
		return node{mode: stat.Mode, stamp: stamp{inode: n.inode}}
	case !n.isFile() && !n.isLink():
		return node{}
	case stat.Uid != ourUID: // a restored file is ours
		n.mode &^= unix.S_ISUID | unix.S_ISGID
	}
	return n
}

func (n node) kind() uint32     { return n.mode & unix.S_IFMT }
func (n node) perm() uint32     { return n.mode &^ unix.S_IFMT }
func (n node) exists() bool     { return n.mode != 0 }
func (n node) isDir() bool      { return n.kind() == unix.S_IFDIR }
func (n node) isFile() bool     { return n.kind() == unix.S_IFREG }
func (n node) isLink() bool     { return n.kind() == unix.S_IFLNK }
func (n node) has(f flags) bool { return n.flags&f != 0 }

// isCovered reports whether undo could bring the node back. A directory that has become
// unreadable keeps what was known of it.
func (n node) isCovered() bool {
	return n.exists() && (n.left == saved || n.isDir() && n.left == unreadable)
}

// isUntouched reports whether a file seems to have the content of another, by all but reading it.
func (n node) isUntouched(old node) bool {
	return n.kind() == old.kind() && n.size == old.size && n.modified == old.modified && n.inode == old.inode
}

// same reports whether nothing that undo restores differs.
func (n node) same(other node) bool {
	switch {
	case n.mode != other.mode || (n.flags^other.flags)&(gitKeys|deletion) != 0:
		return false
	case n.isDir():
		return true
	case n.left != saved || other.left != saved:
		return n.isUntouched(other)
	}
	return n.content == other.content || cmp.Or(n.meaning, n.content) == cmp.Or(other.meaning, other.content)
}

// isRefreshOf is about git's index, when git has only rewritten what it caches there.
func (n node) isRefreshOf(old node) bool {
	return n.same(old) && n.content != old.content && n.meaning != ""
}

func (n node) chunks() iter.Seq[sum] {
	return func(yield func(sum) bool) {
		for rest := n.content; n.isFile() && len(rest) > 0; rest = rest[sha256.Size:] {
			if !yield(sum([]byte(rest[:sha256.Size]))) {
				return
			}
		}
	}
}

func (n node) appendTo(data []byte) []byte {
	for _, number := range [...]int64{int64(n.mode), int64(n.left), int64(n.flags), n.size, n.modified, n.changed, n.inode, int64(len(n.content)), int64(len(n.meaning))} {
		data = binary.AppendVarint(data, number)
	}
	return append(append(data, n.content...), n.meaning...)
}

// readNode takes data whose checksum has been checked.
func readNode(data []byte) (n node, rest []byte) {
	if len(data) == 0 {
		return node{}, nil
	}
	var v [9]int64
	for i := range v {
		var size int
		v[i], size = binary.Varint(data)
		data = data[size:]
	}
	return node{uint32(v[0]), reason(v[1]), flags(v[2]), stamp{v[3], v[4], v[5], v[6]}, string(data[:v[7]]), string(data[v[7]:][:v[8]])}, data[v[7]+v[8]:]
}

// A change is what became of one name.
type change struct {
	name          string
	before, after node
}
