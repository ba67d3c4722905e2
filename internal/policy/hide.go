package policy

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox"
)

// hide covers the files that the user chose, and other projects' private homes.
func (b *builder) hide() error {
	b.hidePath(b.host.StateDir, "it holds the private homes of all projects")
	for _, secret := range b.secrets {
		b.hidePath(secret.value, secret.source)
	}
	for _, pattern := range b.hidden {
		for _, path := range b.matches(pattern.value) {
			r := b.probe.follow(path)
			if b.plantedLink(r) != "" && (within(b.Project, r.real) || b.system.shows(r.real) && !b.writable(r.real)) {
				continue // or a session's symlink could take the system from all later ones
			}
			if path == b.Project {
				return fmt.Errorf("hide %q (%s) would hide the project itself", pattern.value, pattern.source)
			}
			if !within(b.Project, r.real) && b.hidePath(path, pattern.source) && b.isTracked(r.real) {
				b.warn("%s is hidden but tracked, so git inside sees it emptied, and `git commit -a` would commit that", b.Display(r.real))
			}
		}
	}
	// What should be guarded in these is unknown, and a session could open them again.
	for _, dir := range b.probe.sealed {
		if b.writable(dir) && int(b.probe.lstat(dir).uid) == os.Geteuid() && b.hidePath(dir, "opty cannot look into it") {
			b.warn("%s appears empty inside, because opty cannot look into it; run chmod u+rx on it", b.Display(dir))
		}
	}
	return nil
}

// matches also reads a relative pattern from each work tree around the project,
// since a session can make a subdirectory pass for a project of its own.
func (b *builder) matches(pattern string) []string {
	paths := b.probe.glob(b.inProject(pattern))
	for dir := filepath.Dir(b.Project); !filepath.IsAbs(pattern) && b.tooWide(dir) == ""; dir = filepath.Dir(dir) {
		if b.probe.lstat(dir + "/.git").exists() {
			paths = append(paths, b.probe.glob(filepath.Join(escapeGlob(dir), pattern))...)
		}
	}
	return slices.Compact(paths)
}

// hidesAnyOf reports whether the user hides a path, or something in it.
func (b *builder) hidesAnyOf(path string) bool {
	return slices.ContainsFunc(b.hidden, func(pattern sourced) bool {
		return slices.ContainsFunc(b.matches(pattern.value), func(match string) bool {
			r := b.probe.follow(match)
			return r.node.exists() && (within(path, r.real) || within(r.real, path))
		})
	})
}

// hidePath reports whether there was something to hide at its own place.
func (b *builder) hidePath(path, reason string) bool {
	r := b.probe.follow(path)
	// A toolchain that is a symlink in the home is mounted at the link's path.
	for _, m := range b.mounts {
		if m.Kind == sandbox.MountReadOnly && m.Source != m.Path && r.node.exists() && within(r.real, m.Source) {
			inside := m.Path + r.real[len(m.Source):]
			b.guards = append(b.guards, sandbox.Guard{Kind: sandbox.GuardHide, Path: inside, ID: r.node.id})
			b.note("hidden", b.Display(inside), reason)
		}
	}
	if _, mounted := b.hostMountAt(r.real); !r.node.exists() || !mounted && (!b.system.shows(r.real) || within(r.real, b.host.Home)) {
		return false
	}
	b.pinRoute(r)
	beneath := func(path string) bool { return path != r.real && within(path, r.real) }
	b.guards = slices.DeleteFunc(b.guards, func(g sandbox.Guard) bool { return beneath(g.Path) })
	b.mounts = slices.DeleteFunc(b.mounts, func(m sandbox.Mount) bool { return beneath(m.Path) && !within(b.Project, m.Path) })
	added := b.guard(sandbox.GuardHide, r.real)
	if added {
		b.note("hidden", b.Display(r.real), reason)
	}
	return added
}

// isTracked looks for the file's entry in git's index: its length, its name and a
// NUL. The index changes too often for the policy to depend on it.
func (b *builder) isTracked(path string) bool {
	if b.GitDir == "" || !within(path, b.Project) {
		return false
	}
	file, err := os.OpenFile(b.gitDirOf(b.Project)+"/index", os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	defer file.Close()
	index, name := make([]byte, min(sizeOf(file), 16*maxFileSize)), b.Display(path)
	n, _ := file.ReadAt(index, 0)
	return bytes.Contains(index[:n], append(binary.BigEndian.AppendUint16(nil, uint16(len(name))), name+"\x00"...))
}

func sizeOf(file *os.File) int64 {
	if info, err := file.Stat(); err == nil {
		return info.Size()
	}
	return 0
}
