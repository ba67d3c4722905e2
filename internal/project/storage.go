package project

import (
	"context"
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// Storage is the directories that the sessions of one project and profile share.
type Storage struct {
	Home, Tmp, VarTmp string
	// Remotes has what git needs to reach the remotes. Sessions only read it.
	Remotes string
	// Caches holds the overlays' changes. If another supervisor has the project's,
	// this is a scratch directory.
	Caches string

	state   Dir
	project string
	// kept outlasts the storage, and is empty for a private one. Scratch does not.
	kept, scratch string
	locks         locks
	// made is what the exported directories were when they were last prepared.
	made map[string]fs.FileInfo
	// ways is the same for the home's directories that lead to mount points.
	ways map[string]fs.FileInfo
	top  homeTop
	// points are the mount points that have a record, or nil until those have been read.
	points map[string]bool
	// building is held for reading while a sandbox is built, and for writing while a point is removed.
	building sync.RWMutex
}

// Open returns the storage of a project and profile. A private one keeps nothing
// afterwards. While another process has the home locked, Open waits until ctx ends.
func (d Dir) Open(ctx context.Context, project, profile string, private bool) (*Storage, error) {
	scratch := string(d) + "/scratch/" + rand.Text()[:16]
	s := &Storage{
		Home: scratch + "/home", Tmp: scratch + "/tmp", VarTmp: scratch + "/var-tmp", Remotes: scratch + "/remotes",
		state: d, project: project, scratch: scratch, locks: locks{},
		ways: map[string]fs.FileInfo{}, top: homeTop{mounted: map[string]bool{}},
	}
	if !private {
		s.kept = d.homeDir(project, profile)
		s.Home = d.Home(project, profile)
	}
	if err := s.prepare(ctx); err != nil {
		s.Close()
		return nil, err
	}
	s.NewEntries() // what is there already is no news
	return s, nil
}

// Mend undoes what a session or the user has done to the directories since, and to those
// in the home that lead to mount points. It reports whether it had to replace one, which
// sandboxes that were built earlier then lack. Only one call may run at a time.
func (s *Storage) Mend(ctx context.Context, mountPoints []string) (replaced bool, err error) {
	damaged := s.kept != "" && unix.Access(s.kept+"/project", unix.F_OK) != nil
	for dir, then := range s.made {
		now, _ := os.Lstat(dir)
		replaced = replaced || !os.SameFile(then, now)
		damaged = damaged || replaced || now.Mode()&ownerAccess != ownerAccess
	}
	if damaged {
		err = s.prepare(ctx)
	}
	return s.clearWayTo(mountPoints) || replaced, err
}

// prepare makes and locks whatever is missing.
func (s *Storage) prepare(ctx context.Context) error {
	if err := s.lockAll(ctx); err != nil {
		return unusable(err)
	}
	made := map[string]fs.FileInfo{}
	for _, dir := range []string{s.Home, s.Tmp, s.VarTmp, s.Remotes, s.Caches} {
		err := s.state.Make(dir)
		if err == nil && (dir == s.Tmp || dir == s.VarTmp) {
			err = os.Chmod(dir, 0o777|fs.ModeSticky)
		}
		if err == nil {
			made[dir], err = os.Lstat(dir)
		}
		if err != nil {
			return unusable(err)
		}
	}
	s.made = made
	// With this file in place, `git config --global` has somewhere to write.
	return unusable(createOnce(s.Home+"/.gitconfig", ""))
}

func (s *Storage) lockAll(ctx context.Context) error {
	s.Caches = s.scratch + "/caches"
	if err := s.locks.await(ctx, s.state, s.scratch, unix.LOCK_EX); err != nil || s.kept == "" {
		return err
	}
	if err := s.locks.await(ctx, s.state, s.kept, unix.LOCK_SH); err != nil {
		return err
	}
	if s.locks.take(s.state, s.kept+"/caches", unix.LOCK_EX) == nil {
		s.Caches = s.kept + "/caches"
	}
	return createOnce(s.kept+"/project", s.project)
}

func unusable(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("prepare the private home (set XDG_STATE_HOME to keep it elsewhere): %w", err)
}

// Close removes the scratch directories. The workspace must have ended.
func (s *Storage) Close() {
	_ = removeAll(s.scratch) // the next Sweep tries again
	s.locks.release()
}
