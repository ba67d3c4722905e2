package history

import (
	"crypto/sha256"
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/project/held"
)

// This file turns held versions into nodes, and back.

// findHeld saves the held versions that have changed. Their size has limits of its own.
func (c *checkpoint) findHeld() (findings []*finding, err error) {
	known, r := maps.Collect(c.nodes(heldBucket, "")), reader{checkpoint: c}
	err = c.Versions(c.project, func(v held.Version) error {
		if !c.covers(c.nameOf(v.Path)) {
			return nil
		}
		name := heldName(v.Profile, c.nameOf(v.Path))
		now, err := r.keepVersion(v)
		if now != known[name] {
			findings = append(findings, &finding{change: change{name, known[name], now}, adopted: c.adopting["."]})
		}
		delete(known, name)
		return err
	})
	for name, old := range known {
		findings = append(findings, &finding{change: change{name: name, before: old}})
	}
	return findings, err
}

func (r *reader) keepVersion(v held.Version) (node, error) {
	n := node{mode: unix.S_IFREG | v.Perm, stamp: stamp{size: int64(len(v.Data))}}
	switch {
	case v.Kind == held.Link:
		n.mode, n.content = unix.S_IFLNK|0o777, string(v.Data)
		return n, nil
	case v.Kind == held.Absent:
		n.flags = deletion
	case v.GitKeys:
		n.flags = gitKeys
	}
	for chunk := range slices.Chunk(v.Data, chunkSize) {
		s := sha256.Sum256(chunk)
		if err := r.keep(s, chunk); err != nil {
			return n, err
		}
		n.content += string(s[:])
	}
	return n, nil
}

// versionOf returns a node as the held version of a name.
func (x *index) versionOf(name string, n node) (v held.Version, err error) {
	v = held.Version{Path: x.pathOf(hostName(name)), Kind: held.File, Perm: n.perm() & 0o777, GitKeys: n.has(gitKeys)}
	if isHeld(name) {
		v.Profile = profileOf(name)
	}
	switch {
	case n.has(deletion):
		v.Kind = held.Absent
	case n.isLink():
		v.Kind = held.Link
	}
	v.Data, err = x.packs.read(n)
	return v, err
}
