// Package project keeps what is stored on disk for a project, and outlasts its
// workspaces. A user may run several supervisors on one state directory:
//
//	homes/NAME-HASH/     one for each project and profile; a shared lock marks it in use
//	  project            the project's path
//	  home/              what sessions see as their home
//	  caches/NAME/       changes to a host cache; an exclusive lock marks their one user
//	exposed/HASH         an empty file for each tree that sessions could ever write
//	scratch/RANDOM/      one workspace's /tmp and the like; locked while it lives
//
// Sessions write only home/ and what is under scratch/RANDOM/.
package project

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// A Dir is the user's state directory.
type Dir string

// Storage is the directories of one workspace.
type Storage struct {
	Home, Tmp, VarTmp string
	// Caches holds the overlays' changes. If another workspace has the project's,
	// this is a scratch directory.
	Caches string

	scratch string
	locks   []*os.File
}

// Open returns a workspace's storage. A private one keeps nothing afterwards.
func (d Dir) Open(project, profile string, private bool) (*Storage, error) {
	s := &Storage{}
	if err := d.fill(s, project, profile, private); err != nil {
		s.Close()
		return nil, fmt.Errorf("prepare the private home (set XDG_STATE_HOME to keep it elsewhere): %w", err)
	}
	return s, nil
}

func (d Dir) fill(s *Storage, project, profile string, private bool) error {
	var err error
	if s.scratch, err = d.newScratch(s); err != nil {
		return err
	}
	s.Home, s.Tmp, s.VarTmp, s.Caches = s.scratch+"/home", s.scratch+"/tmp", s.scratch+"/var-tmp", s.scratch+"/caches"
	if !private {
		dir := d.homeDir(project, profile)
		if err := s.lock(dir, unix.LOCK_SH); err != nil {
			return err
		}
		if err := createOnce(dir+"/project", project); err != nil {
			return err
		}
		s.Home = dir + "/home"
		if s.lock(dir+"/caches", unix.LOCK_EX|unix.LOCK_NB) == nil {
			s.Caches = dir + "/caches"
		}
	}
	return errors.Join(
		os.MkdirAll(s.Home, 0o700),
		os.Chmod(s.Home, 0o700), // whatever an earlier session did to it
		// With this file in place, `git config --global` has somewhere to write.
		createOnce(s.Home+"/.gitconfig", ""),
		os.Mkdir(s.Tmp, 0o700), os.Chmod(s.Tmp, 0o777|fs.ModeSticky),
		os.Mkdir(s.VarTmp, 0o700), os.Chmod(s.VarTmp, 0o777|fs.ModeSticky),
	)
}

func (d Dir) newScratch(s *Storage) (string, error) {
	parent := string(d) + "/scratch"
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return "", err
	}
	return dir, s.lock(dir, unix.LOCK_EX)
}

// homeDir is part of the stored format.
func (d Dir) homeDir(project, profile string) string {
	name := strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return -1
	}, filepath.Base(project))
	hash := sha256.Sum256([]byte(project + "\x00" + profile))
	return fmt.Sprintf("%s/homes/%.40s-%x", d, name, hash[:12])
}

// Exposure returns the file that exists if sessions could ever write the tree.
func (d Dir) Exposure(tree string) string {
	hash := sha256.Sum256([]byte(tree))
	return fmt.Sprintf("%s/exposed/%x", d, hash[:12])
}

// Expose records that sessions can write the tree, for good: what they planted
// there outlasts their home.
func (d Dir) Expose(tree string) error {
	mark := d.Exposure(tree)
	if unix.Access(mark, unix.F_OK) == nil {
		return nil
	}
	return errors.Join(os.MkdirAll(filepath.Dir(mark), 0o700), createOnce(mark, ""))
}

// lock makes dir and locks it, again if it was removed in between.
func (s *Storage) lock(dir string, how int) error {
	for {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return err
		}
		file, err := lockDir(dir, how)
		if err == nil {
			s.locks = append(s.locks, file)
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}

func lockDir(dir string, how int) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(file.Fd()), how)
	}
	if err == nil {
		locked, _ := file.Stat()
		if now, _ := os.Lstat(dir); !os.SameFile(locked, now) {
			err = fs.ErrNotExist
		}
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

// createOnce follows no symlink, since a session may have left one.
func createOnce(path, content string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

// Close removes the scratch directories. The workspace must have ended.
func (s *Storage) Close() {
	if s.scratch != "" {
		_ = removeAll(s.scratch) // the next Sweep tries again
	}
	for _, lock := range s.locks {
		_ = lock.Close()
	}
}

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
	lock, err := lockDir(dir, unix.LOCK_EX|unix.LOCK_NB)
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
