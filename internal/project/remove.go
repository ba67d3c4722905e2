package project

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// removeAll removes a tree that no session can reach any more. Unlike os.RemoveAll, it
// copes with read-only directories, such as Go's module cache makes, and holds one
// descriptor however deep the tree is.
func removeAll(top string) error {
	dir, err := os.Open(filepath.Dir(top))
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	// For each directory down to this one, left has the names that are still to go.
	for left := [][]string{{filepath.Base(top)}}; len(left) > 1 || len(left[0]) > 0; {
		if left, err = removeNext(&dir, left); err != nil {
			return fmt.Errorf("remove %s: %w", top, err)
		}
	}
	return nil
}

// removeNext removes a file, or goes down into a directory, or comes up from one that is
// empty now and removes that.
func removeNext(dir **os.File, left [][]string) ([][]string, error) {
	flags := 0
	if len(left[len(left)-1]) == 0 {
		if err := enter(dir, ".."); err != nil {
			return nil, err
		}
		left, flags = left[:len(left)-1], unix.AT_REMOVEDIR
	}
	names := &left[len(left)-1]
	switch err := unix.Unlinkat(int((*dir).Fd()), (*names)[0], flags); {
	case err == nil, errors.Is(err, unix.ENOENT):
		*names = (*names)[1:]
		return left, nil
	case !errors.Is(err, unix.EISDIR):
		return nil, err
	}
	openUp(int((*dir).Fd()), (*names)[0])
	if err := enter(dir, (*names)[0]); err != nil {
		return nil, err
	}
	inner, err := (*dir).Readdirnames(0)
	return append(left, inner), err
}

// enter replaces a directory with one of its entries. It stays on the same mount.
func enter(dir **os.File, name string) error {
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	fd, err := unix.Openat2(int((*dir).Fd()), name, how)
	if err == nil {
		_ = (*dir).Close()
		*dir = os.NewFile(uintptr(fd), name)
	}
	return err
}
