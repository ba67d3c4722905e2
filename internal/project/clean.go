package project

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Sweep removes the scratch directories that no supervisor holds any more.
func (d Dir) Sweep() {
	entries, _ := os.ReadDir(string(d) + "/scratch")
	for _, entry := range entries {
		_ = removeUnlessLocked(string(d) + "/scratch/" + entry.Name())
	}
}

// Clean removes the private homes of a project, or of all if that is empty. It
// returns the projects whose homes were removed, and those still in use.
func (d Dir) Clean(project string) (removed, inUse []string, err error) {
	entries, _ := os.ReadDir(string(d) + "/homes")
	for _, entry := range entries {
		dir := string(d) + "/homes/" + entry.Name()
		owner, _ := os.ReadFile(dir + "/project")
		if project != "" && string(owner) != project {
			continue
		}
		switch failure := removeUnlessLocked(dir); {
		case failure == nil:
			removed = append(removed, string(owner))
		case errors.Is(failure, unix.EWOULDBLOCK):
			inUse = append(inUse, string(owner))
		default:
			err = errors.Join(err, failure)
		}
	}
	return removed, inUse, err
}

func removeUnlessLocked(dir string) error {
	lock, err := lockDir(dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer lock.Close()
	return removeAll(dir)
}

// removeAll copes with read-only directories, such as Go's module cache makes.
// No session is left that could swap one for a symlink.
func removeAll(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700)
		}
		return nil
	})
	return os.RemoveAll(dir)
}
