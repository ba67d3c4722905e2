package sandbox

import (
	"errors"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// maxMoved bounds the time for which one command can keep the workspace's process busy.
const maxMoved = 16 << 20

// move copies a regular file over another, and removes the first unless it is a mount
// point. Among the launcher's mounts, the kernel enforces each guard as for its command.
func move(launcher process, from, to string) error {
	if err := launcher.enterMounts(); err != nil {
		return err
	}
	source, stat, err := openRegular(from, unix.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if stat.Size > maxMoved {
		return unix.EFBIG
	}
	target, targetStat, err := openRegular(to, unix.O_WRONLY|unix.O_CREAT, 0o600)
	if err != nil {
		return err
	}
	defer target.Close()
	if idOf(&stat) == idOf(&targetStat) {
		return unix.EINVAL
	}
	size, err := io.Copy(target, io.LimitReader(source, maxMoved))
	if err = errors.Join(err, target.Truncate(size), target.Chmod(os.FileMode(stat.Mode&0o777))); err != nil || isMounted(from) {
		return err
	}
	// The command may have swapped a symlink in for a directory since.
	dir, err := unix.Openat2(unix.AT_FDCWD, path.Dir(from), &unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return unix.Unlinkat(dir, path.Base(from), 0)
}

// openRegular opens only a file on a writable mount, and not in /proc. This thread has
// capabilities, which would otherwise let it read more than the command can.
func openRegular(name string, flags int, mode uint64) (_ *os.File, stat unix.Stat_t, err error) {
	fd, err := unix.Openat2(unix.AT_FDCWD, name, &unix.OpenHow{Flags: uint64(flags | unix.O_NONBLOCK | unix.O_CLOEXEC), Mode: mode, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return nil, stat, err
	}
	var fs unix.Statfs_t
	if unix.Fstat(fd, &stat) != nil || unix.Fstatfs(fd, &fs) != nil || !isRegular(&stat) || fs.Flags&unix.ST_RDONLY != 0 || fs.Type == unix.PROC_SUPER_MAGIC {
		_ = unix.Close(fd)
		return nil, stat, unix.EINVAL
	}
	return os.NewFile(uintptr(fd), name), stat, nil
}
