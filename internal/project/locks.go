package project

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
)

const lockRetry = 20 * time.Millisecond

// locks are the directories that a storage has locked, by their paths.
type locks map[string]*os.File

// await polls, since a blocking flock cannot be given up.
func (l locks) await(ctx context.Context, state Dir, dir string, how int) error {
	for {
		if err := l.take(state, dir, how); !errors.Is(err, unix.EWOULDBLOCK) {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another process has a lock on %s: %w", dir, context.Cause(ctx))
		case <-time.After(lockRetry):
		}
	}
}

// take makes dir and locks it, again if it has been removed since.
func (l locks) take(state Dir, dir string, how int) error {
	for {
		if err := state.Make(dir); err != nil || filelock.IsAt(l[dir], dir) {
			return err
		}
		file, err := lockDir(dir, how)
		if err == nil {
			filelock.Release(l[dir])
			l[dir] = file
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
}

func (l locks) release() {
	for _, file := range l {
		filelock.Release(file)
	}
}

// lockDir does not wait.
func lockDir(dir string, how int) (*os.File, error) {
	file, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	if err = unix.Flock(int(file.Fd()), how|unix.LOCK_NB); err == nil && !filelock.IsAt(file, dir) {
		err = fs.ErrNotExist
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
