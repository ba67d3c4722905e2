package session

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox"
)

// A Workdir is where a directory descriptor points, at this moment.
type Workdir struct {
	Path string
	// ReadOnlyDir is Path, if that is on a read-only mount for the client.
	ReadOnlyDir string

	id sandbox.FileID
}

// Locate finds the descriptor's directory among the supervisor's own mounts. The
// launcher checks the identity again on what it has mounted.
func Locate(dir *os.File) (w Workdir, err error) {
	var opened, named unix.Stat_t
	var mount unix.Statfs_t
	fd := int(dir.Fd())
	if w.Path, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd)); err == nil {
		err = errors.Join(unix.Fstat(fd, &opened), unix.Fstatfs(fd, &mount))
	}
	switch {
	case err != nil:
		return Workdir{}, fmt.Errorf("examine the working directory: %w", err)
	case opened.Nlink == 0:
		return Workdir{}, errors.New("the working directory has been removed")
	}
	if err := unix.Stat(w.Path, &named); errors.Is(err, unix.EACCES) {
		return Workdir{}, fmt.Errorf("the working directory %q cannot be reached by its path: %w", w.Path, err)
	}
	if opened.Dev != named.Dev || opened.Ino != named.Ino {
		return Workdir{}, fmt.Errorf("%w: the supervisor does not find the working directory at %q. It has moved, or is mounted only for the client", sandbox.ErrStale, w.Path)
	}
	if w.id = (sandbox.FileID{Device: opened.Dev, Inode: opened.Ino}); mount.Flags&unix.ST_RDONLY != 0 {
		w.ReadOnlyDir = w.Path
	}
	return w, nil
}
