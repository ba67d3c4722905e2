package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	plainAttr    = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	readOnlyAttr = plainAttr | unix.MOUNT_ATTR_RDONLY
	// A device stays usable on a read-only mount, and its mode cannot be changed.
	deviceAttr = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC | unix.MOUNT_ATTR_RDONLY
)

// A root is the tree under construction. Until the pivot it lies on top of the
// host's root, where only its descriptor and the working directory reach it, so
// absolute paths still name the host's files.
type root struct{ fd int }

// buildRoot replaces this thread's view of the host with the plan's mounts.
func buildRoot(plan Plan) error {
	fd, err := newFilesystem("tmpfs", plainAttr, "mode=0755")
	if err == nil {
		defer unix.Close(fd)
		err = unix.MoveMount(fd, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err == nil {
		err = unix.Fchdir(fd)
	}
	if err == nil {
		err = stage(plan)
	}
	if err != nil {
		return fmt.Errorf("make the sandbox's root: %w", err)
	}
	if err := (root{fd}).mount(Mount{Kind: MountProc, Path: workspaceProc}); err != nil {
		return fmt.Errorf("mount /proc: %w", err)
	}
	for _, m := range plan.Mounts {
		if err := (root{fd}).apply(m); err != nil {
			return fmt.Errorf("mount %q: %w", m.Path, err)
		}
	}
	if err := pivot(fd); err != nil {
		return fmt.Errorf("leave the host's root: %w", err)
	}
	return nil
}

func pivot(root int) error {
	if err := unix.MountSetattr(root, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	if err := unix.PivotRoot(".", "."); err != nil {
		return err
	}
	if err := unix.Unmount(".", unix.MNT_DETACH); err != nil {
		return err
	}
	return unix.Chdir("/")
}

func (r root) apply(m Mount) error {
	if m.Kind == MountSymlink {
		return r.symlink(m)
	}
	if m.Kind.isFresh() && m.Kind != MountTmpfs { // each launcher brings its own
		fd, err := r.mountPoint(m.Path, true)
		_ = unix.Close(fd)
		return err
	}
	return r.mount(m)
}

func (r root) mount(m Mount) error {
	tree, err := r.detached(m)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	}
	if m.ID != (FileID{}) && m.ID != idOf(&stat) {
		return fmt.Errorf("%w: %q has been replaced", ErrStale, m.Source)
	}
	target, err := r.mountPoint(m.Path, isDir(&stat))
	if err != nil {
		return err
	}
	defer unix.Close(target)
	return attach(tree, target)
}

// detached returns the mount that m asks for, attached nowhere yet.
func (r root) detached(m Mount) (int, error) {
	switch m.Kind {
	case MountWritable:
		return cloneSource(m.Source, plainAttr)
	case MountDevice:
		return cloneSource(m.Source, deviceAttr)
	case MountCgroup:
		return cgroupMountFD, nil
	case MountFile:
		return cloneTree(r.fd, stagedFile(m.Path)[1:], readOnlyAttr)
	case MountTmpfs:
		return newFilesystem("tmpfs", plainAttr, "mode=1777")
	case MountDevpts:
		return newFilesystem("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, "ptmxmode=0666", "mode=0620")
	case MountProc:
		fd, err := newFilesystem("proc", plainAttr|unix.MOUNT_ATTR_NOEXEC)
		if errors.Is(err, unix.EPERM) {
			err = fmt.Errorf("%w. %s", err, hintMaskedProc)
		}
		return fd, err
	default:
		return cloneSource(m.Source, readOnlyAttr)
	}
}

func (r root) symlink(m Mount) error {
	parent, err := r.mountPoint(path.Dir(m.Path), true)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	// In the private home it may be there already, or be a session's own file.
	if err := unix.Symlinkat(m.Source, parent, path.Base(m.Path)); !errors.Is(err, unix.EEXIST) {
		return err
	}
	return nil
}

// mountPoint opens a directory or file to mount on, making what is missing.
// Sessions write the private home, so what is in the way there is moved aside.
func (r root) mountPoint(name string, dir bool) (int, error) {
	fd, err := openAs(r.fd, name, dir)
	if err == nil || name == "/" {
		return fd, err
	}
	parent, parentErr := r.mountPoint(path.Dir(name), true)
	if parentErr != nil {
		return -1, parentErr
	}
	defer unix.Close(parent)
	base := path.Base(name)
	if errors.Is(err, errWrongType) {
		_ = unix.Renameat2(parent, base, parent, base+".displaced-"+strconv.FormatInt(time.Now().UnixNano(), 36), unix.RENAME_NOREPLACE)
	}
	if dir {
		err = unix.Mkdirat(parent, base, 0o755)
	} else {
		err = unix.Mknodat(parent, base, unix.S_IFREG|0o644, 0)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, err
	}
	return openAs(parent, base, dir)
}

var errWrongType = errors.New("something of another type is in the way")

func openAs(dirfd int, name string, dir bool) (int, error) {
	fd, err := openBeneath(dirfd, name)
	if err != nil {
		return -1, err
	}
	var stat unix.Stat_t
	if unix.Fstat(fd, &stat) != nil || isDir(&stat) != dir || stat.Mode&unix.S_IFMT == unix.S_IFLNK {
		_ = unix.Close(fd)
		return -1, errWrongType
	}
	return fd, nil
}

// openBeneath follows no symlink. One at the end is opened as itself.
func openBeneath(dirfd int, name string) (int, error) {
	if dirfd != unix.AT_FDCWD {
		name = "./" + name
	}
	return unix.Openat2(dirfd, name, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

func openSource(name string) (int, error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if isMissing(err) {
		return -1, fmt.Errorf("%w: %q has moved", ErrStale, name)
	}
	if err != nil {
		return -1, &os.PathError{Op: "open", Path: name, Err: err}
	}
	return fd, nil
}

func cloneSource(name string, attr uint64) (int, error) {
	source, err := openSource(name)
	if err != nil {
		return -1, err
	}
	defer unix.Close(source)
	return cloneTree(source, "", attr)
}

// cloneTree makes the copy private, or a later mount of the host's would show
// up inside it, writable.
func cloneTree(dirfd int, name string, attr uint64) (int, error) {
	const at = unix.AT_EMPTY_PATH | unix.AT_RECURSIVE
	tree, err := unix.OpenTree(dirfd, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|at)
	if err != nil {
		return -1, err
	}
	if err := unix.MountSetattr(tree, "", at, &unix.MountAttr{Attr_set: attr, Propagation: unix.MS_PRIVATE}); err != nil {
		_ = unix.Close(tree)
		return -1, err
	}
	return tree, nil
}

func newFilesystem(name string, attr int, options ...string) (int, error) {
	context, err := unix.Fsopen(name, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, err
	}
	defer unix.Close(context)
	for _, option := range append(options, "source="+name) {
		key, value, _ := strings.Cut(option, "=")
		if err := unix.FsconfigSetString(context, key, value); err != nil {
			return -1, err
		}
	}
	if err := unix.FsconfigCreate(context); err != nil {
		return -1, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attr)
}

func attach(tree, target int) error {
	return unix.MoveMount(tree, "", target, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

func attachAt(tree int, path string) error {
	return unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH)
}

func isDir(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func isMissing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
