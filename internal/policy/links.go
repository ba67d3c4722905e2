package policy

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// mountLinkedPrograms shows what the symlinks in the user's own bin directories lead to.
// It returns the links whose programs cannot be shown.
func (b *builder) mountLinkedPrograms() (dead []string) {
	// Most links lead to what is shown anyway, and must not cost each launch a check.
	view := b.unchecked()
	for i := 0; i < len(b.toolchains); i++ { // a link can select another
		bin := b.host.Home + "/" + b.toolchains[i].links
		if b.toolchains[i].links == "" || !b.showsAt(bin) {
			continue
		}
		for _, entry := range b.probe.list(b.probe.follow(bin).real) {
			if link := bin + "/" + entry.Name(); entry.Type() == fs.ModeSymlink && view.probe.isProgram(link) && !b.showLinked(view, link) {
				dead = append(dead, link)
			}
		}
	}
	return dead
}

// showLinked follows a link one step at a time. Sessions look for each target by the link's
// text, so it is shown at that path, even if on the host that leads through other symlinks.
func (b *builder) showLinked(view *builder, link string) bool {
	planted := view.plantedLink(view.probe.follow(link)) != ""
	reason := b.Display(link) + " links to it"
	inside, onHost := link, link
	for range maxSymlinks {
		target, err := os.Readlink(onHost)
		if err != nil {
			return true
		}
		dir := view.probe.follow(parentOf(onHost)).real
		if filepath.IsAbs(target) {
			inside, onHost = b.inRealHome(target), target
		} else {
			inside, onHost = filepath.Join(parentOf(inside), target), dir+"/"+target
		}
		if !planted {
			b.selectToolchains(inside, "has the target of "+b.Display(link), anyToolchain)
			b.selectInterpreter(view.probe, parentOf(parentOf(inside)))
		}
		if b.reaches(inside) {
			continue
		}
		program := b.probe.follow(link)
		if !b.mayShowLinked(program, inside) {
			return false
		}
		if b.showInstallation(inside, onHost, reason); !b.reaches(inside) {
			b.showLinkedAt(inside, program, reason)
			return true
		}
	}
	return false
}

// showInstallation shows what a program in PREFIX/bin needs of its prefix. A directory
// without libraries is no installation, and a repository or a project is somebody's work.
func (b *builder) showInstallation(inside, onHost, reason string) {
	bin := b.probe.follow(parentOf(onHost))
	prefix := parentOf(bin.real)
	has := func(name string) bool { return b.probe.lstat(prefix + "/" + name).exists() }
	if filepath.Base(parentOf(inside)) != "bin" || filepath.Base(bin.real) != "bin" || b.tooWide(prefix) != "" || b.touchesCredentials(prefix) ||
		b.enclosingWorkTree(prefix) != "" || b.wasExposed(prefix) || !slices.ContainsFunc([]string{"lib", "lib64", "libexec"}, has) {
		return
	}
	at := parentOf(parentOf(inside))
	if has("conda-meta") {
		b.showNamedCondaPrefix(at, reason)
		return
	}
	for _, part := range []string{"bin", "lib", "lib64", "libexec", "pyvenv.cfg", "share/" + filepath.Base(inside)} {
		if r := b.probe.follow(prefix + "/" + part); within(r.real, prefix) && r.real != prefix && b.mayShowLinked(r, at+"/"+part) {
			b.showLinkedAt(at+"/"+part, r, reason)
		}
	}
}

func (b *builder) mayShowLinked(r route, at string) bool {
	return r.node.exists() && b.usersOwn(r) && b.tooWide(r.real) == "" && b.tooWide(at) == "" && !b.showsAt(at) &&
		!b.touchesCredentials(r.real) && !b.hidesAllOf(r.real)
}

func (b *builder) showLinkedAt(path string, r route, reason string) {
	b.mounts = append(b.mounts, readOnlyAt(path, r))
	b.note("toolchain", b.Display(path), reason)
}

// isProgram reports whether a path leads to an executable file.
func (p *probe) isProgram(path string) bool {
	n := p.follow(path).node
	return n.isFile() && n.mode&0o111 != 0
}
