// Package gitindex reads a git index, of version 2, 3 or 4.
package gitindex

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"iter"
	"slices"
)

const (
	headerSize = 12
	// An entry begins with ten 32-bit fields of stat, the object's name and 16 bits of flags.
	statSize     = 40
	modeAt       = 24
	extendedFlag = 0x4000
	// skipWorkTree is in the first byte of the extended flags.
	skipWorkTree = 0x40
	maxName      = 4096
)

// hashSizes are those of an object's name, in SHA-1 and SHA-256. The index does not say which it uses.
var hashSizes = []int{20, 32}

// caches are the extensions that only save git time.
var caches = []string{"TREE", "UNTR", "FSMN", "EOIE", "IEOT"}

// An entry's slices are valid only until the next.
type entry struct {
	// fields are all before the name.
	fields, name []byte
	skipped      bool
}

// Names returns the paths in the index that git compares with the work tree, which are those
// not marked skip-worktree. A damaged index has none.
func Names(index []byte) iter.Seq[string] {
	return func(yield func(string) bool) {
		walk(index, hashSizeOf(index), func(e entry) bool { return e.skipped || yield(string(e.name)) }, func([]byte) {})
	}
}

// Digest sums up what an index stages, without what git only caches there. It is "" for a damaged one.
func Digest(index []byte) string {
	size := hashSizeOf(index)
	if size == 0 {
		return ""
	}
	var staged []byte
	hash := sha256.New()
	walk(index, size, func(e entry) bool {
		staged = append(append(append(append(staged[:0], e.fields[modeAt:modeAt+4]...), e.fields[statSize:]...), e.name...), 0)
		_, _ = hash.Write(staged)
		return true
	}, func(extension []byte) {
		if !slices.Contains(caches, string(extension[:4])) {
			_, _ = hash.Write(extension)
		}
	})
	return string(hash.Sum(nil))
}

// hashSizeOf returns the one with which the index is well formed, or 0.
func hashSizeOf(index []byte) int {
	for _, size := range hashSizes {
		if walk(index, size, func(entry) bool { return true }, func([]byte) {}) {
			return size
		}
	}
	return 0
}

// walk reports whether it has reached the checksum at the end.
func walk(index []byte, hashSize int, visit func(entry) bool, visitExtension func([]byte)) bool {
	if hashSize == 0 || len(index) < headerSize+hashSize || string(index[:4]) != "DIRC" {
		return false
	}
	version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
	rest, flagsAt := index[headerSize:len(index)-hashSize], statSize+hashSize
	for e := (entry{}); count > 0; count-- {
		if len(rest) < flagsAt+4 {
			return false
		}
		at, kept, flags := flagsAt+2, 0, binary.BigEndian.Uint16(rest[flagsAt:])
		if e.skipped = false; flags&extendedFlag != 0 {
			at, e.skipped = at+2, rest[at]&skipWorkTree != 0
		}
		if e.fields = rest[:at]; version == 4 && at < len(rest) { // a name says how much to cut from the end of the one before
			cut, size := readOffset(rest[at:])
			at, kept = at+size, len(e.name)-cut
		}
		suffix, _, found := bytes.Cut(rest[at:], []byte{0})
		if !found || kept < 0 || kept+len(suffix) > maxName || min(kept+len(suffix), 0xfff) != int(flags&0xfff) {
			return false
		}
		if e.name = append(e.name[:kept], suffix...); !visit(e) {
			return false
		}
		if at += len(suffix) + 1; version != 4 {
			at = (at + 7) &^ 7
		}
		rest = rest[min(at, len(rest)):]
	}
	for len(rest) >= 8 && int64(binary.BigEndian.Uint32(rest[4:])) <= int64(len(rest)-8) {
		end := 8 + int(binary.BigEndian.Uint32(rest[4:]))
		visitExtension(rest[:end])
		rest = rest[end:]
	}
	return len(rest) == 0
}

// readOffset reads git's own kind of variable-length integer. Two bytes hold any that a name needs.
func readOffset(data []byte) (value, size int) {
	if data[0] < 0x80 || len(data) < 2 {
		return int(data[0]), 1
	}
	return (int(data[0]&0x7f)+1)<<7 | int(data[1]), 2
}
