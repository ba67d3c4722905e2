package policy

import (
	"fmt"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox"
)

// sharedDirs belong to the whole host, and kernelDirs with all beneath them.
var (
	sharedDirs = []string{"/tmp", "/var", "/var/tmp", "/run", "/dev", "/dev/shm", "/usr", "/etc", "/home"}
	kernelDirs = []string{"/proc", "/sys"}
)

func (b *builder) findProject() error {
	project, reason := b.request.Dir, "the working directory"
	if given := b.request.Flags.Project; given != "" {
		if _, err := absolute(given); err != nil {
			return fmt.Errorf("--project: %w", err)
		}
		project, reason = b.probe.follow(given).real, "given by the caller"
	} else if top := b.enclosingWorkTree(project); top != "" {
		project, reason = top, "the enclosing git work tree"
	}
	n := b.probe.lstat(project)
	if !n.isDir() {
		return fmt.Errorf("the project %q is not a directory", project)
	}
	if why := b.tooWide(project); why != "" {
		return fmt.Errorf("%q cannot be the project: %s. Change to a project's directory, or name one with --project", project, why)
	}
	b.Project, b.ProjectID = project, n.id
	b.note("project", project, reason)
	if b.host.root && n.uid != 0 {
		b.warn("the project belongs to user %d, and root has no special rights inside; to write there, run opty as that user", n.uid)
	}
	return nil
}

// enclosingWorkTree ignores a .git of another user's, who could otherwise widen
// the project by planting one in a shared directory.
func (b *builder) enclosingWorkTree(start string) string {
	for dir := start; b.tooWide(dir) == ""; dir = filepath.Dir(dir) {
		if n := b.probe.lstat(dir + "/.git"); n.exists() && (dir == start || n.uid == b.probe.lstat(start).uid || int(n.uid) == unix.Geteuid()) {
			return dir
		}
	}
	return ""
}

// tooWide says why sessions must not be able to write all of dir, if so.
func (p *Policy) tooWide(dir string) string {
	switch {
	case dir == "/":
		return "it is the whole system"
	case dir == p.host.Home:
		return "it is your home, with all your credentials"
	case within(p.host.Home, dir):
		return "it holds your home, with all your credentials"
	case within(dir, p.host.StateDir):
		return "it holds opty's private homes"
	case slices.Contains(sharedDirs, dir), isKernelDir(dir):
		return "it is shared with the rest of the host"
	}
	return ""
}

func isKernelDir(path string) bool {
	return slices.ContainsFunc(kernelDirs, func(dir string) bool { return within(path, dir) })
}

func (b *builder) mountProject() error {
	kind := sandbox.MountWritable
	if within(b.request.ReadOnlyDir, b.Project) {
		kind = sandbox.MountReadOnly
		b.note("read-only", b.Project, "the caller sees it on a read-only mount")
	}
	b.mount(kind, b.Project)
	if dir := b.outsideGitDir(); dir != "" {
		if b.gitReadOnly {
			kind = sandbox.MountReadOnly
		}
		b.mount(kind, dir)
		b.note("git", b.Display(dir), "the project's git directory")
	}
	if dir := b.gitDirOf(b.Project); dir != "" {
		if _, shown := b.hostMountAt(commonDir(dir)); shown {
			b.GitDir = commonDir(dir)
		}
	}
	return nil
}

// mount shows a host path, which has no symlink in it, at its own place.
func (b *builder) mount(kind sandbox.MountKind, path string) {
	m := sandbox.Mount{Kind: kind, Path: path, Source: path, ID: b.probe.lstat(path).id}
	b.mounts, b.trees = append(b.mounts, m), append(b.trees, m)
}

// mountTrees adds the ro and rw paths. Where one path is both, ro wins.
func (b *builder) mountTrees() error {
	for _, tree := range b.rw {
		if err := b.mountTree(tree, sandbox.MountWritable, "rw"); err != nil {
			return err
		}
	}
	for _, tree := range b.ro {
		if err := b.mountTree(tree, sandbox.MountReadOnly, "ro"); err != nil {
			return err
		}
	}
	for _, tree := range slices.Concat(b.rw, b.ro) {
		r := b.probe.follow(tree.value)
		if link := b.plantedLink(r); link != "" && r.node.exists() {
			return fmt.Errorf("%q (%s) leads through the symlink %q, which sessions can change; name its target %q instead", tree.value, tree.source, link, r.real)
		}
		if r.node.exists() && !b.showsAt(tree.value) && (b.host.homeLink == "" || !within(tree.value, b.host.homeLink)) {
			b.mounts = append(b.mounts, sandbox.Mount{Kind: sandbox.MountSymlink, Path: tree.value, Source: r.real})
		}
	}
	return nil
}

func (b *builder) mountTree(tree sourced, kind sandbox.MountKind, topic string) error {
	r := b.probe.follow(tree.value)
	switch why := b.tooWide(r.real); {
	case !r.node.exists() && tree.source == byFlag:
		return fmt.Errorf("--%s: %q does not exist", topic, tree.value)
	case !r.node.exists():
		b.note(topic, b.Display(tree.value), "skipped, as it does not exist; "+tree.source)
		return nil
	case why != "" && (kind == sandbox.MountWritable || r.real == "/" || r.real == "/dev" || isKernelDir(r.real) || within(r.real, b.host.StateDir)):
		return fmt.Errorf("%s %q (%s) is refused: %s. Name a directory beneath it", topic, tree.value, tree.source, why)
	case r.real == "/dev/shm" || within(r.real, "/dev/pts"):
		return fmt.Errorf("%s %q (%s) is refused: each session has its own /dev/shm and terminals", topic, tree.value, tree.source)
	case r.node.mode&unix.S_IFMT == unix.S_IFCHR && kind == sandbox.MountWritable:
		kind = sandbox.MountDevice
	}
	b.mount(kind, r.real)
	b.note(topic, b.Display(r.real), tree.source)
	return nil
}

// plantedLink returns a symlink on the route that a session could have made, to
// point the next session's mount at anything.
func (b *builder) plantedLink(r route) string {
	for _, link := range r.links {
		if b.writable(link) || within(link, b.Project) || b.wasExposed(filepath.Dir(link)) {
			return link
		}
	}
	return ""
}

// wasExposed reports whether the sessions of any project could ever write dir.
func (b *builder) wasExposed(dir string) bool {
	for ; b.tooWide(dir) == ""; dir = filepath.Dir(dir) {
		if b.probe.lstat(b.host.ExposureMark(dir)).exists() {
			return true
		}
	}
	return false
}
