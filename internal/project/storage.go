package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const lockRetry = 20 * time.Millisecond

// Storage is the directories that the sessions of one project and profile share.
type Storage struct {
	Home, Tmp, VarTmp string
	// Caches holds the overlays' changes. If another supervisor has the project's,
	// this is a scratch directory.
	Caches string

	scratch string
	locks   []*os.File
}

// Open returns the storage of a project and profile. A private one keeps nothing
// afterwards. While another process has the home locked, Open waits until ctx ends.
func (d Dir) Open(ctx context.Context, project, profile string, private bool) (*Storage, error) {
	s := &Storage{}
	if err := d.fill(ctx, s, project, profile, private); err != nil {
		s.Close()
		return nil, fmt.Errorf("prepare the private home (set XDG_STATE_HOME to keep it elsewhere): %w", err)
	}
	return s, nil
}

func (d Dir) fill(ctx context.Context, s *Storage, project, profile string, private bool) error {
	var err error
	if s.scratch, err = d.newScratch(ctx, s); err != nil {
		return err
	}
	s.Home, s.Tmp, s.VarTmp, s.Caches = s.scratch+"/home", s.scratch+"/tmp", s.scratch+"/var-tmp", s.scratch+"/caches"
	if !private {
		dir := d.homeDir(project, profile)
		if err := s.awaitLock(ctx, dir, unix.LOCK_SH); err != nil {
			return err
		}
		if err := createOnce(dir+"/project", project); err != nil {
			return err
		}
		s.Home = dir + "/home"
		if s.lock(dir+"/caches", unix.LOCK_EX) == nil {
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

func (d Dir) newScratch(ctx context.Context, s *Storage) (string, error) {
	parent := string(d) + "/scratch"
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return "", err
	}
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return "", err
	}
	return dir, s.awaitLock(ctx, dir, unix.LOCK_EX)
}

// awaitLock polls, since a blocking flock cannot be given up.
func (s *Storage) awaitLock(ctx context.Context, dir string, how int) error {
	for {
		if err := s.lock(dir, how); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another process has a lock on %s: %w", dir, context.Cause(ctx))
		case <-time.After(lockRetry):
		}
	}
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

// lockDir does not wait.
func lockDir(dir string, how int) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err == nil {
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

// Close removes the scratch directories. The workspace must have ended.
func (s *Storage) Close() {
	if s.scratch != "" {
		_ = removeAll(s.scratch) // the next Sweep tries again
	}
	for _, lock := range s.locks {
		_ = lock.Close()
	}
}
