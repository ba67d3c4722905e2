package sandbox

import (
	"errors"
	"fmt"
	"hash/fnv"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

// The staging directory holds what guards are made of. It has mode 0 on the
// read-only root, which keeps out all but a nested user namespace.
const (
	staging   = "/.opty"
	emptyFile = staging + "/empty"
	emptyDir  = staging + "/empty.d"
	pinSite   = staging + "/pins"
	// A launcher is executed through this, and the kernel gives a fresh /proc to none
	// who cannot already see one. In its usual place, Go would read it on starting.
	workspaceProc = staging + "/proc"
)

func stagedFile(name string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(name))
	return staging + "/" + strconv.FormatUint(hash.Sum64(), 16)
}

// stage fills the staging directory of the root that is the working directory.
func stage(plan Plan) error {
	err := errors.Join(
		unix.Mkdir("."+staging, 0),
		unix.Mkdir("."+emptyDir, 0o555),
		unix.Mkdir("."+pinSite, 0),
		createFile("."+emptyFile, ""),
	)
	for _, m := range plan.Mounts {
		if m.Kind == MountFile {
			err = errors.Join(err, createFile("."+stagedFile(m.Path), m.Source))
		}
	}
	for _, g := range plan.Guards {
		if g.Kind == GuardReplace {
			err = errors.Join(err, createFile("."+stagedFile(g.Path), g.Content))
		}
	}
	return err
}

func createFile(name, content string) error {
	fd, err := unix.Open(name, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o444)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	if n, err := unix.Write(fd, []byte(content)); err != nil || n == len(content) {
		return err
	}
	return unix.ENOSPC
}

// applyGuards runs inside the finished root.
func applyGuards(guards []Guard) error {
	for _, g := range guards {
		err := applyGuard(g)
		// Attaching fails so if the host replaces the file at that very moment.
		for tries := 0; errors.Is(err, unix.ENOENT) && tries < 16; tries++ {
			err = applyGuard(g)
		}
		if err != nil {
			return fmt.Errorf("protect %q: %w", g.Path, err)
		}
	}
	// A pin's view shows what later guards hide, and a nested namespace gets past mode 0.
	if slices.ContainsFunc(guards, func(g Guard) bool { return g.Kind == GuardPin }) {
		return applyGuard(Guard{Kind: GuardHide, Path: pinSite})
	}
	return nil
}

// isUnreachable is about a path that the command cannot reach either.
func isUnreachable(err error) bool { return isMissing(err) || errors.Is(err, unix.EACCES) }

func applyGuard(g Guard) error {
	target, err := openBeneath(unix.AT_FDCWD, g.Path)
	if isUnreachable(err) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(target)
	var stat unix.Stat_t
	if err := unix.Fstat(target, &stat); err != nil {
		return err
	}
	empty := emptyFile
	if isDir(&stat) {
		empty = emptyDir
	}
	switch {
	case g.Kind == GuardPin:
		return pin(g.Path, empty)
	case g.Kind == GuardFreeze:
		return cover(target, target, "")
	case g.Kind == GuardReplace && !isDir(&stat):
		return cover(target, unix.AT_FDCWD, stagedFile(g.Path))
	default:
		return cover(target, unix.AT_FDCWD, empty)
	}
}

// cover mounts a read-only copy of dirfd/name on target.
func cover(target, dirfd int, name string) error {
	tree, err := cloneTree(dirfd, name, readOnlyAttr)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attach(tree, target)
}

// pin makes name a mount point where nobody looks. The kernel refuses to rename
// or remove a mount point whichever view holds the mount, and in the command's
// view no boundary appears that would make a rename across it fail.
func pin(name, empty string) error {
	parent, err := openBeneath(unix.AT_FDCWD, path.Dir(name))
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	site, err := openBeneath(unix.AT_FDCWD, pinSite)
	if err != nil {
		return err
	}
	defer unix.Close(site)
	if err := cover(site, parent, ""); err != nil {
		return err
	}
	target, err := openBeneath(unix.AT_FDCWD, pinSite+"/"+path.Base(name))
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return cover(target, unix.AT_FDCWD, empty)
}

// A mountWatch tells whether anything has fallen off since the plan was applied: a
// mount goes when its mount point is replaced or removed from another namespace.
type mountWatch struct {
	paths []string
	table int
}

func watchMounts(paths []string) (mountWatch, error) {
	table, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return mountWatch{}, fmt.Errorf("watch the sandbox's mounts: %w", err)
	}
	return mountWatch{paths, table}, verifyMounts(paths)
}

// verify looks only if the kernel says that the table has changed.
func (w mountWatch) verify() error {
	defer unix.Close(w.table)
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(w.table), Events: unix.POLLPRI}}, 0); n == 0 {
		return nil
	}
	return verifyMounts(w.paths)
}

func verifyMounts(paths []string) error {
	for _, name := range paths {
		if !isMounted(name) {
			return fmt.Errorf("%w: %q has been moved or replaced", ErrStale, name)
		}
	}
	return nil
}

func isMounted(name string) bool {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_STATX_DONT_SYNC, 0, &stat)
	return err == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}
