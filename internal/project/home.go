package project

import (
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"opencode-pty-supervisor/internal/nofollow"

	"golang.org/x/sys/unix"
)

// This file looks into a private home. Sessions write there, so it changes nothing through a symlink.

// maxTopEntries bounds a listing of the top of a home.
const maxTopEntries = 10_000

// A homeTop knows which visible names at the top of a home are no news to the user.
type homeTop struct {
	mu sync.Mutex
	// listed were there at the last look, and mounted are made by opty.
	listed  []string
	mounted map[string]bool
}

// clearWayTo makes the directories above the home's mount points, or makes them searchable
// again. It reports whether one is not the directory that it was at the last call.
func (s *Storage) clearWayTo(mountPoints []string) (moved bool) {
	var dirs []string
	s.top.mu.Lock()
	for _, name := range mountPoints {
		for ; strings.Contains(name, "/"); dirs = append(dirs, name) {
			name = path.Dir(name)
		}
		s.top.mounted[name] = true
	}
	s.top.mu.Unlock()

	slices.Sort(dirs) // so a directory comes before those in it
	for _, dir := range slices.Compact(dirs) {
		dir = s.Home + "/" + dir
		info, err := os.Lstat(dir)
		then, known := s.ways[dir]
		if moved = moved || known && !os.SameFile(then, info); err != nil && makeDir(dir) == nil {
			info, err = os.Lstat(dir)
		}
		if s.ways[dir] = info; err == nil && info.IsDir() && info.Mode()&0o500 != 0o500 {
			openUp(unix.AT_FDCWD, dir)
		}
	}
	return moved
}

func makeDir(dir string) error {
	return nofollow.At(dir, func(parent int, base string) error { return unix.Mkdirat(parent, base, 0o755) })
}

// openUp gives a directory's owner all access to it.
func openUp(dirfd int, name string) {
	fd, err := unix.Openat2(dirfd, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err == nil {
		_ = unix.Chmod(nofollow.FDPath(fd), uint32(ownerAccess))
		_ = unix.Close(fd)
	}
}

// NewEntries returns the visible names that sessions have made at the top of the home
// since the last call.
func (s *Storage) NewEntries() (added []string) {
	s.top.mu.Lock()
	defer s.top.mu.Unlock()
	names, err := visibleEntries(s.Home)
	if err != nil {
		return nil
	}
	for _, name := range names {
		if _, listed := slices.BinarySearch(s.top.listed, name); !listed && !s.top.mounted[name] {
			added = append(added, name)
		}
	}
	s.top.listed = names
	return added
}

func visibleEntries(home string) ([]string, error) {
	fd, err := unix.Open(home, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	dir := os.NewFile(uintptr(fd), home)
	defer dir.Close()
	names, _ := dir.Readdirnames(maxTopEntries)
	slices.Sort(names)
	return slices.DeleteFunc(names, func(name string) bool { return name[0] == '.' }), nil
}

// sessionsFiles returns the visible entries at the top of a home, less the directories
// that hold only what mount points leave behind: other directories, and empty files.
func sessionsFiles(home string) []string {
	names, _ := visibleEntries(home)
	return slices.DeleteFunc(names, func(name string) bool {
		top := home + "/" + name
		return filepath.WalkDir(top, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			if info, err := entry.Info(); err != nil || info.Size() > 0 || path == top {
				return fs.ErrExist
			}
			return nil
		}) == nil
	})
}
