package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// This file wraps the system calls for mounting by descriptor.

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
	return cloneMounts(dirfd, name, unix.AT_RECURSIVE, attr)
}

func cloneMounts(dirfd int, name string, recursive uint, attr uint64) (int, error) {
	at := unix.AT_EMPTY_PATH | recursive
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
	return mountFilesystem(context, name, attr, options...)
}

// mountFilesystem returns a mount, attached nowhere yet, of what fsopen has opened.
func mountFilesystem(context int, name string, attr int, options ...string) (int, error) {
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

func isDir(stat *unix.Stat_t) bool     { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }
func isRegular(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFREG }
func isSymlink(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFLNK }

func isMissing(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
