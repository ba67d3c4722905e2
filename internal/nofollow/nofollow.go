// Package nofollow reaches files in directories that sessions can write. It follows no symlink
// on the way, since a session could point one at any file of the user's.
package nofollow

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// OpenFD opens a path. It does not wait for a pipe that has been put there, and does not make a
// terminal the controlling one. A new file gets perm, which must be 0 without O_CREAT.
func OpenFD(path string, flags int, perm uint32) (int, error) {
	if flags&unix.O_PATH == 0 {
		flags |= unix.O_NONBLOCK | unix.O_NOCTTY
	}
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Mode: uint64(perm), Resolve: unix.RESOLVE_NO_SYMLINKS})
}

// Open is OpenFD for a caller that wants a file, and the path in its error.
func Open(path string, flags int, perm uint32) (*os.File, error) {
	fd, err := OpenFD(path, flags, perm)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

// At calls work with the directory that holds path, and the path's last name.
func At(path string, work func(dir int, base string) error) error {
	dir, err := OpenFD(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return work(dir, filepath.Base(path))
}

// ByName is At for a function that takes a path. It calls work with one under /proc/self/fd, in
// which only the last name could be a symlink. An error from the kernel names the real path.
func ByName(path string, work func(name string) error) error {
	err := At(path, func(dir int, base string) error { return work(FDPath(dir) + "/" + base) })
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return &fs.PathError{Op: "change", Path: path, Err: errno}
	}
	return err
}

// FDPath returns a path that leads to an open file, whatever has become of its name.
func FDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// IsGone reports whether a call failed because its path leads nowhere, or through a symlink.
func IsGone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}
