package sandbox

import (
	"errors"
	"fmt"
	"path"
	"strconv"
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
	for _, m := range plan.Mounts {
		err := (root{fd}).apply(m)
		if errors.Is(err, unix.ENOENT) {
			err = fmt.Errorf("%w: the mount point, or the source, was removed meanwhile", ErrStale)
		}
		if err != nil {
			return fmt.Errorf("mount %q: %w", m.Path, err)
		}
	}
	for _, m := range plan.Mounts {
		if err := (root{fd}).seal(m); err != nil {
			return fmt.Errorf("make %q read-only: %w", m.Path, err)
		}
	}
	if err := pivot(fd); err != nil {
		return fmt.Errorf("leave the host's root: %w", err)
	}
	return nil
}

// seal finishes a MountSealed, now that the mount points in it have been made.
func (r root) seal(m Mount) error {
	if m.Kind != MountSealed {
		return nil
	}
	fd, err := openBeneath(r.fd, m.Path)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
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
	case MountSealed:
		dir, err := r.mountPoint(m.Path, true)
		if err != nil {
			return -1, err
		}
		defer unix.Close(dir)
		return cloneTree(dir, "", plainAttr)
	case MountDevice:
		return cloneSource(m.Source, deviceAttr)
	case MountFile:
		return cloneTree(r.fd, stagedFile(m.Path)[1:], readOnlyAttr)
	case MountTmpfs:
		return newFilesystem("tmpfs", plainAttr, "mode=1777")
	case MountDevpts:
		return newFilesystem("devpts", unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC, "ptmxmode=0666", "mode=0620")
	case MountProc:
		return cloneSource(stashedProc, plainAttr)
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
	if unix.Fstat(fd, &stat) != nil || isDir(&stat) != dir || isSymlink(&stat) {
		_ = unix.Close(fd)
		return -1, errWrongType
	}
	return fd, nil
}
