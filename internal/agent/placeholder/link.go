package placeholder

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/project"

	"golang.org/x/sys/unix"
)

// A program on the host that writes to a placeholder's name follows the link, and so creates
// its target. That file then takes the link's place. The target's directory exists only while
// the placeholder does, so writing to a stray copy of the link fails.

const targetsSuffix = ".targets"

var errBeingWritten = errors.New("it is still being written")

func (k Keeper) target(path string) string {
	return filepath.Join(string(k)+targetsSuffix, project.Hash(path), filepath.Base(path))
}

func (k Keeper) isLinked(path string) bool {
	text, err := os.Readlink(path)
	return err == nil && text == k.target(path)
}

// isStray reports whether path is a link that was a placeholder elsewhere, or under a state
// directory that has been removed.
func (k Keeper) isStray(path string) bool {
	text, err := os.Readlink(path)
	dir := filepath.Dir(text)
	targets := filepath.Dir(dir)
	return err == nil && strings.HasSuffix(targets, "/"+filepath.Base(string(k))+targetsSuffix) &&
		text != k.target(path) && (targets == string(k)+targetsSuffix || !exists(dir))
}

// moveWritten renames what was written through the link over it.
func (k Keeper) moveWritten(path string) error {
	return nofollow.ByName(path, func(name string) error { return os.Rename(k.target(path), name) })
}

// adopt replaces the link by what was written through it, if anything was.
func (k Keeper) adopt(path string) error {
	written, err := os.Open(k.target(path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer written.Close()
	if err := k.moveWritten(path); !errors.Is(err, unix.EXDEV) {
		return err
	}
	// A copy would miss later writes. The kernel refuses a read lease on a file that is open for writing.
	if _, err := unix.FcntlInt(written.Fd(), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) {
		return errBeingWritten
	}
	return nofollow.ByName(path, func(name string) error { return copyOver(written, name) })
}

// copyOver uses no temporary name, since a session could write to that unnoticed.
func copyOver(from *os.File, link string) error {
	info, err := from.Stat()
	if err != nil {
		return err
	}
	if err := os.Remove(link); err != nil {
		return err
	}
	to, err := os.OpenFile(link, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err == nil {
		_, err = io.Copy(to, from)
		err = cmp.Or(err, to.Close())
	}
	if err != nil {
		_, _ = os.Remove(link), os.Symlink(from.Name(), link)
	}
	return err
}
