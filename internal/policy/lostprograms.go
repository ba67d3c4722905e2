package policy

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// maxPrograms bounds the look into one directory.
	maxPrograms = 4096
	// maxNamedPrograms keeps a sentence short.
	maxNamedPrograms = 3
)

// noticeLostPrograms says where a name runs another program inside than outside, because
// the first on PATH is not shown. Where no other has the name, the command fails, which explains itself.
// Nothing here decides what sessions get, so none of it is checked again at a launch.
func (b *builder) noticeLostPrograms(deadLinks []string) {
	view := b.unchecked()
	var dirs []string
	for _, entry := range b.env.path {
		if dir := b.inRealHome(entry); filepath.IsAbs(dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	shown := func(path string) bool { return b.reaches(path) && !slices.Contains(deadLinks, path) }
	substitute := func(path string) string {
		at := slices.Index(dirs, parentOf(path))
		if at < 0 || shown(path) || !view.probe.isProgram(path) {
			return ""
		}
		for i, dir := range dirs {
			other := dir + "/" + filepath.Base(path)
			switch {
			case i == at || i > at && !shown(other) || !view.probe.isProgram(other):
			case i < at || view.probe.follow(other).node.id == view.probe.follow(path).node.id:
				return ""
			default:
				return other
			}
		}
		return ""
	}

	for i, dir := range dirs {
		if b.reaches(dir) || !slices.ContainsFunc(dirs[i+1:], b.reaches) {
			continue
		}
		var substitutes []string
		entries := view.probe.peek(dir)
		for _, entry := range entries[:min(len(entries), maxPrograms)] {
			if other := substitute(dir + "/" + entry.Name()); other != "" {
				substitutes = append(substitutes, b.Display(other))
			}
		}
		if r := view.probe.follow(dir); len(substitutes) > 0 && !view.hidesAllOf(r.real) {
			b.sayOnce("%s is on your PATH but not in the sandbox, so sessions run %s instead. %s", b.Display(dir), someOf(substitutes), view.howToShow(dir, r))
		}
	}
	for _, link := range deadLinks {
		if other, r := substitute(link), view.probe.follow(link); other != "" && !view.hidesAllOf(r.real) {
			b.sayOnce("%s links to a program that is not in the sandbox, so sessions run %s instead. %s", b.Display(link), b.Display(other), view.howToShow(r.real, r))
		}
	}
}

// howToShow names the whole prefix of a bin directory that has libraries beside it.
func (b *builder) howToShow(path string, r route) string {
	mayOffer := func(path string) bool { return b.tooWide(path) == "" && !b.keptOut(path) }
	switch link := b.plantedLink(r); {
	case !mayOffer(r.real):
		return "It is kept out on purpose, since credentials are there too; move the programs to ~/.local/bin"
	case link != "":
		return fmt.Sprintf("A session could have changed the symlink %s, so check where it leads before you add --ro for that", b.Display(link))
	}
	if prefix := b.probe.follow(parentOf(path)).real; filepath.Base(path) == "bin" && b.probe.lstat(prefix+"/lib").exists() && mayOffer(prefix) {
		path = parentOf(path)
	}
	return fmt.Sprintf("To use yours, add --ro %q", path)
}

func someOf(names []string) string {
	if len(names) > maxNamedPrograms {
		return strings.Join(names[:maxNamedPrograms], ", ") + " and others"
	}
	return strings.Join(names, ", ")
}
