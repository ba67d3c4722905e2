package policy

import (
	"path/filepath"
	"slices"

	"opencode-pty-supervisor/sandbox"
)

// mountHome furnishes the private home.
func (b *builder) mountHome() error {
	b.note("home", b.host.Home, "private to the project, and kept under "+b.host.StateDir)
	if link := b.host.homeLink; link != "" && !b.showsAt(link) {
		b.mounts = append(b.mounts, sandbox.Mount{Kind: sandbox.MountSymlink, Path: link, Source: b.host.Home})
	}
	b.showInHome(b.host.Home+"/.terminfo", "ro", "it describes your terminal")
	b.mountToolchains()
	b.mountCaches()
	b.mountActiveConda()
	b.mountVirtualEnvironments()
	deadLinks := b.mountLinkedPrograms()
	b.findUsablePath()
	b.noticeLostPrograms(append(deadLinks, b.deadInterpreters()...))
	b.shareManagerSettings()
	b.noticeUncopiedSettings()
	b.sharePlaces()
	b.shareGitSettings()
	b.warnOfAlternates()
	return nil
}

// showInHome shows what a path in the real home leads to, read-only, at the
// same path in the private one.
func (b *builder) showInHome(path, topic, reason string) {
	if r, ok := b.homeSource(path); ok {
		b.mounts = append(b.mounts, readOnlyAt(path, r))
		b.note(topic, b.Display(path), reason)
	}
}

// homeSource reports whether path exists, is safe to show, and is not shown yet.
func (b *builder) homeSource(path string) (route, bool) {
	r := b.probe.follow(path)
	return r, r.node.exists() && !b.showsAt(path) && b.plantedLink(r) == "" && b.tooWide(r.real) == "" &&
		!b.hidesAllOf(r.real) && !b.touchesCredentials(r.real)
}

// hidesAllOf reports whether the user hides a real path, or a directory above it.
// No real path lies beneath "path/.", so what is hidden inside path does not count.
func (b *builder) hidesAllOf(path string) bool { return b.hidesAnyOf(path + "/.") }

// reaches is showsAt, with the caches.
func (b *builder) reaches(path string) bool {
	return b.showsAt(path) || slices.ContainsFunc(b.Caches, func(c Cache) bool { return within(path, c.Path) })
}

// putInHome makes a read-only file in the private home.
func (b *builder) putInHome(path string, content []byte) {
	if path = b.host.Home + "/" + path; len(content) > 0 && !b.showsAt(path) {
		b.mounts = append(b.mounts, sandbox.Mount{Kind: sandbox.MountFile, Path: path, Source: string(content)})
	}
}

// showsAt reports whether sessions find something of the host's at path.
func (p *Policy) showsAt(path string) bool {
	if !within(path, p.host.Home) && (p.system.shows(path) || p.system.linksAt(path)) {
		return true
	}
	return slices.ContainsFunc(p.mounts, func(m sandbox.Mount) bool {
		return within(path, m.Path) && (within(m.Path, p.host.Home) || !within(path, p.host.Home))
	})
}

func readOnlyAt(path string, source route) sandbox.Mount {
	return sandbox.Mount{Kind: sandbox.MountReadOnly, Path: path, Source: source.real, ID: source.node.id}
}

// inRealHome cleans a path, and spells the home in it without a symlink.
func (p *Policy) inRealHome(path string) string {
	if path = filepath.Clean(path); p.host.homeLink != "" && within(path, p.host.homeLink) {
		return filepath.Join(p.host.Home, path[len(p.host.homeLink):])
	}
	return path
}
