// Package gitindex lists the paths in a git index, of version 2, 3 or 4.
package gitindex

import (
	"bytes"
	"encoding/binary"
	"iter"
)

const (
	headerSize = 12
	// An entry begins with ten 32-bit fields of stat, the object's name and 16 bits of flags.
	statSize     = 40
	extendedFlag = 0x4000
	// skipWorkTree is in the first byte of the extended flags.
	skipWorkTree = 0x40
	maxName      = 4096
)

// Names returns the paths in the index that git compares with the work tree, which are those
// not marked skip-worktree. It stops at the first entry that is damaged.
// The object format is that of the repository's config, where empty means SHA-1.
func Names(index []byte, objectFormat string) iter.Seq[string] {
	flagsAt := statSize + 20
	if objectFormat == "sha256" {
		flagsAt = statSize + 32
	}
	return func(yield func(string) bool) {
		if len(index) < headerSize || string(index[:4]) != "DIRC" {
			return
		}
		version, count := binary.BigEndian.Uint32(index[4:]), binary.BigEndian.Uint32(index[8:])
		var name []byte
		for entry := index[headerSize:]; count > 0 && len(entry) > flagsAt+4; count-- {
			at, kept, skipped := flagsAt+2, 0, false
			if binary.BigEndian.Uint16(entry[flagsAt:])&extendedFlag != 0 {
				at, skipped = at+2, entry[at]&skipWorkTree != 0
			}
			if version == 4 { // a name says how much to cut from the end of the one before
				cut, size := readOffset(entry[at:])
				at, kept = at+size, len(name)-cut
			}
			rest, _, found := bytes.Cut(entry[at:], []byte{0})
			if !found || kept < 0 || kept+len(rest) > maxName {
				return
			}
			if name = append(name[:kept], rest...); !skipped && !yield(string(name)) {
				return
			}
			if at += len(rest) + 1; version != 4 {
				at = (at + 7) &^ 7
			}
			entry = entry[min(at, len(entry)):]
		}
	}
}

// readOffset reads git's own kind of variable-length integer. Two bytes hold any that a name needs.
func readOffset(data []byte) (value, size int) {
	if data[0] < 0x80 || len(data) < 2 {
		return int(data[0]), 1
	}
	return (int(data[0]&0x7f)+1)<<7 | int(data[1]), 2
}
