package policy

import (
	"path/filepath"
	"slices"
	"strings"
)

// This file is about what opty runs outside the sandbox for a project. The host needs its ExposureMark.

// TrustedPath returns a PATH value without its relative entries, and without those that
// sessions could have written. It can be empty, which programs take for the working directory.
func (h Host) TrustedPath(path, project string) string {
	dirs := slices.DeleteFunc(filepath.SplitList(path), func(dir string) bool { return !h.Trusts(dir, project) })
	return strings.Join(dirs, ":")
}

// Trusts reports whether a path is absolute, and no session could decide what is there: neither
// it nor a directory or symlink on the way is in the project, or where sessions could ever write.
// A program in a trusted directory needs this check too, since it may be a symlink.
func (h Host) Trusts(path, project string) bool {
	if !filepath.IsAbs(path) {
		return false
	}
	b := newBuilder(&Policy{host: h}, Request{})
	r := b.probe.follow(path)
	for s := (&step{r.real, r.last}); s != nil; s = s.before {
		if project != "" && within(s.path, project) || within(s.path, h.StateDir) || isKernelDir(s.path) || b.wasExposed(s.path) {
			return false
		}
	}
	return true
}
