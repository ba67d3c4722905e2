package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/sandbox"
)

// This file says what sessions find at a path of the host's, why, and what would change that.

// manifests stand for their directory, of which a tool needs the rest too.
var manifests = []string{"go.mod", "go.work", "Cargo.toml", "package.json", "pyproject.toml", "setup.py", "tsconfig.json", "CMakeLists.txt", "pom.xml"}

// Why answers for an absolute path. It follows symlinks as the host would.
func (p *Policy) Why(path string) api.Answer {
	r := routeOf(path)
	if unseen := p.unseen(r); len(unseen) > 0 {
		return p.whyUnseen(filepath.Clean(path), r, unseen)
	}
	answer := p.whySeen(r.real)
	if path = filepath.Clean(path); len(r.links) > 0 && p.sees(r.real) {
		answer.Reason = p.Display(path) + " leads to " + p.Display(r.real) + ". " + answer.Reason
	}
	return answer
}

// routeOf stops at a link in /proc, which would lead to the supervisor's own files.
func routeOf(path string) route {
	r := newProbe().follow(path)
	if i := slices.IndexFunc(r.links, isKernelDir); i >= 0 {
		return route{real: r.links[i], links: r.links[:i]}
	}
	return r
}

// sees reports whether sessions find the host's file at a path, or one that stands for it.
func (p *Policy) sees(path string) bool {
	isOwn := func(m sandbox.Mount) bool {
		return m.Source != "" && within(path, m.Path) || m.Kind == sandbox.MountProc && within(path, m.Path)
	}
	return p.showsAt(path) || !within(path, p.host.Home) && slices.ContainsFunc(kernelMounts, isOwn) ||
		slices.Contains(devices, path) ||
		slices.ContainsFunc(p.mounts, func(m sandbox.Mount) bool { return m.Kind == sandbox.MountReadOnly && within(path, m.Source) }) ||
		slices.ContainsFunc(p.Caches, func(c Cache) bool { return within(path, c.Path) || within(path, c.Source) })
}

// leadsToShown is about a directory that sessions have, though not the host's.
func (p *Policy) leadsToShown(dir string) bool {
	holds := func(m sandbox.Mount) bool { return within(m.Path, dir) }
	return within(p.host.Home, dir) || dir == "/tmp" || within("/var/tmp", dir) || slices.ContainsFunc(p.mounts, holds) || slices.ContainsFunc(p.system.mounts, holds)
}

// unseen returns the symlinks of a route, and its end, that sessions lack.
func (p *Policy) unseen(r route) []string {
	return slices.DeleteFunc(append(slices.Clone(r.links), r.real), func(path string) bool {
		return p.sees(path) || path != r.real && p.leadsToShown(path)
	})
}

func (p *Policy) whyUnseen(path string, r route, unseen []string) api.Answer {
	name, target := p.Display(path), unseen[len(unseen)-1]
	answer := api.Answer{Access: api.Absent, Reason: name + " is outside the project, and so not in the sandbox"}
	if p.sees(path) && target != path {
		answer.Reason = name + " leads to " + p.Display(target) + ", which is outside the project, and so not in the sandbox"
	} else if p.stored(Storage{}, path+"/") != "" && !p.isSealed(path) {
		answer.Access, answer.Reason = api.Private, name+" on the host is not in the sandbox, which has a home and a /tmp of its own"
	}
	switch why, source := p.tooWide(r.real), cmp.Or(p.hiddenBy(path), p.hiddenBy(r.real)); {
	case source != "":
		answer.Access, answer.Reason = api.Hidden, name+" is hidden on purpose, by hide ("+source+")"
	case p.leadsToShown(r.real) && why != "":
		answer.Reason, answer.Fix = answer.Reason+", as "+why, "Show only the part that is needed, with --ro"
	case p.keptOut(path):
		answer.Access, answer.Reason = api.Absent, name+" is kept out of the sandbox on purpose, since it may give access to credentials"
	case why != "":
		answer.Reason += ", and cannot be shown, as " + why
	case target != r.real:
		answer.Fix = "Use its real path, " + p.Display(r.real)
	case r.node.mode&unix.S_IFMT == unix.S_IFCHR:
		answer.Fix = p.addition("rw", r.real)
	case r.node.mode&unix.S_IFMT == unix.S_IFSOCK:
		answer.Reason += ". It is a socket, and whoever can read that can do all that its server offers, outside the sandbox"
		answer.Fix = p.addition("ro", path)
	case r.node.exists() && p.sees(path):
		answer.Fix = p.addition("ro", p.widened(r.real))
	case r.node.exists() && len(r.links) > 0:
		answer.Fix = p.addition("ro", path)
	case r.node.exists():
		answer.Fix = p.addition("ro", p.widened(path))
	case answer.Access == api.Private:
		answer.Reason, answer.Fix = name+" is in the sandbox's own home or /tmp, if anywhere: the host has no such file", "`opty cp` copies out of those"
	default:
		answer.Reason += ". The host has no such file either"
	}
	return answer
}

func (p *Policy) isSealed(path string) bool {
	return slices.ContainsFunc(p.sealedDirs, func(dir string) bool { return within(path, dir) })
}

// widened returns the directory that a file is of no use without, or else the file.
func (p *Policy) widened(path string) string {
	dir := parentOf(path)
	wider := []string{}
	if filepath.Base(dir) == "bin" && (exists(parentOf(dir)+"/lib") || exists(parentOf(dir)+"/libexec")) {
		wider = append(wider, parentOf(dir))
	}
	if slices.Contains(manifests, filepath.Base(path)) || slices.ContainsFunc(p.env.path, func(entry string) bool { return filepath.Clean(entry) == dir }) {
		wider = append(wider, dir)
	}
	for _, dir := range wider {
		if p.tooWide(dir) == "" && !within(p.Project, dir) && !p.keptOut(dir) {
			return dir
		}
	}
	return path
}

// addition names the flag and the setting that show a path.
func (p *Policy) addition(key, path string) string {
	name, word := path, printable.Command([]string{path})
	if rest, ok := strings.CutPrefix(path, p.host.Home+"/"); ok {
		name, word = "~/"+rest, "~/"+printable.Command([]string{rest})
	}
	verb := map[string]string{"ro": "read", "rw": "write"}[key]
	fix := fmt.Sprintf("To let sessions %s it, add --%s %s, or %[2]s = [%[4]s] to the config", verb, key, word, strconv.Quote(name))
	if secrets := credentialsIn(path); len(secrets) > 0 {
		fix += ". It holds " + someOf(secrets) + ", which you may want to add to hide first"
	}
	return fix
}

// whySeen is about a path without a symlink in it.
func (p *Policy) whySeen(path string) api.Answer {
	name := p.Display(path)
	if g, isGuarded := p.coverOf(path); isGuarded {
		return p.whyGuarded(path, g)
	}
	if source := p.hiddenBy(path); source != "" && !exists(path) {
		return api.Answer{Access: api.Hidden, Reason: name + " does not exist. Once it does, it is hidden from the sessions that start, by hide (" + source + ")"}
	}
	var mount sandbox.Mount
	for _, m := range p.mounts {
		if (within(path, m.Path) || m.Kind == sandbox.MountReadOnly && within(path, m.Source)) && len(m.Path) >= len(mount.Path) {
			mount = m
		}
	}
	for _, c := range p.Caches {
		if (within(path, c.Path) || within(path, c.Source)) && len(c.Path) >= len(mount.Path) {
			return api.Answer{Access: api.Private, Reason: name + " is in a cache. Sessions read the host's files, and their changes stay with the project"}
		}
	}
	cause := p.noted(mount.Path)
	switch {
	case mount.Path == "" && (isKernelDir(path) || within(path, "/dev")):
		return api.Answer{Access: api.Private, Reason: name + " is the sandbox's own"}
	case mount.Path == "":
		return api.Answer{Access: api.ReadOnly, Reason: name + " is part of the system, and read-only here", Fix: "Install into the project or the home instead, or make this change outside"}
	case mount.Kind == sandbox.MountFile:
		return api.Answer{Access: api.ReadOnly, Reason: name + " is a read-only copy of your settings, without credentials", Fix: "Change the setting outside, or in the project"}
	case mount.Kind != sandbox.MountReadOnly && mount.Path == p.Project:
		return api.Answer{Access: api.Writable, Reason: name + " is in the project, which sessions can read and write", Fix: "To keep it from them, add it to hide in the config"}
	case mount.Kind != sandbox.MountReadOnly:
		return api.Answer{Access: api.Writable, Reason: name + " can be read and written" + cause}
	case mount.Path == p.Project:
		return api.Answer{Access: api.ReadOnly, Reason: name + " is in the project, which is read-only here" + cause}
	case !slices.Contains(p.trees, mount):
		return api.Answer{Access: api.ReadOnly, Reason: name + " belongs to a toolchain, and is read-only here" + cause, Fix: "Install or update that outside"}
	case p.tooWide(mount.Path) != "" || p.keptOut(mount.Path):
		return api.Answer{Access: api.ReadOnly, Reason: name + " is read-only here" + cause}
	}
	return api.Answer{Access: api.ReadOnly, Reason: name + " is read-only here" + cause, Fix: p.addition("rw", mount.Path) + ", in place of ro"}
}

// coverOf returns the innermost guard that decides what sessions find at a path.
func (p *Policy) coverOf(path string) (cover sandbox.Guard, found bool) {
	for _, g := range slices.Concat(p.guards, p.system.guards) {
		if g.Kind != sandbox.GuardPin && within(path, g.Path) && len(g.Path) >= len(cover.Path) {
			cover, found = g, true
		}
	}
	return cover, found && (cover.Kind != sandbox.GuardHold || cover.Source != cover.Path)
}

func (p *Policy) whyGuarded(path string, g sandbox.Guard) api.Answer {
	name, cause := p.Display(path), p.noted(g.Path)
	switch {
	case hides(g) && !slices.ContainsFunc(p.hidden, func(pattern sourced) bool { return strings.Contains(cause, pattern.source) }):
		return api.Answer{Access: api.Hidden, Reason: name + " is hidden on purpose, since it may give access to credentials"}
	case hides(g):
		return api.Answer{Access: api.Hidden, Reason: name + " is hidden on purpose, by hide" + cause}
	case g.Kind == sandbox.GuardReplace || isKernelDir(g.Path):
		return api.Answer{Access: api.ReadOnly, Reason: name + " is the sandbox's own version, and read-only"}
	case g.Kind == sandbox.GuardHold:
		return api.Answer{Access: api.HeldPath, Reason: name + " is protected, and sessions change their own version of it" + cause,
			Fix: fmt.Sprintf("`opty accept` applies their changes. To let them write the host's, add unprotect = [%q] to the config", p.Display(g.Path))}
	}
	reason, fix, _ := strings.Cut(p.Display(g.Path)+p.liftedBy(g), ". Make")
	return api.Answer{Access: api.ReadOnly, Reason: reason, Fix: "Make" + fix}
}

// noted returns in brackets what `opty policy` gives as the reason for a path, or "".
func (p *Policy) noted(path string) string {
	for _, entry := range slices.Backward(p.entries) {
		if entry.Value == p.Display(path) && path != "" {
			return " (" + entry.Reason + ")"
		}
	}
	return ""
}

// whyNotRun explains a program that exists on the host, if sessions lack it or its interpreter.
func (p *Policy) whyNotRun(path string) string {
	r := routeOf(path)
	if !r.node.exists() || p.leadsToShown(r.real) {
		return ""
	}
	if unseen := p.unseen(r); len(unseen) > 0 {
		return p.whyUnseen(filepath.Clean(path), r, unseen).Text()
	}
	if !r.node.isFile() || r.node.mode&0o111 == 0 {
		return ""
	}
	start, _ := readStart(r.real)
	line, _, _ := bytes.Cut(start, []byte("\n"))
	if words := strings.Fields(strings.TrimPrefix(string(line), "#!")); bytes.HasPrefix(line, []byte("#!")) && len(words) > 0 && filepath.IsAbs(words[0]) {
		if r := routeOf(words[0]); r.node.exists() && len(p.unseen(r)) > 0 {
			return "the interpreter of " + p.Display(filepath.Clean(path)) + " is missing: " + p.whyUnseen(filepath.Clean(words[0]), r, p.unseen(r)).Text()
		}
	}
	return ""
}

func readStart(path string) ([]byte, error) {
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	start := make([]byte, 256) // as much as the kernel looks at
	n, err := unix.Pread(fd, start, 0)
	return start[:max(n, 0)], err
}

// onCallersPath returns the program that a name stands for outside, or "".
func (p *Policy) onCallersPath(name string) string {
	for _, dir := range p.env.path {
		var stat unix.Stat_t
		if path := p.fromWorkdir(dir + "/" + name); unix.Stat(path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFREG && stat.Mode&0o111 != 0 {
			return path
		}
	}
	return ""
}

func (p *Policy) fromWorkdir(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return p.host.Home + "/" + rest
	}
	if filepath.IsAbs(path) {
		return path
	}
	return p.request.Dir + "/" + path
}
