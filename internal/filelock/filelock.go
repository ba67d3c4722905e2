// Package filelock takes and releases flocks in a process that starts children.
package filelock

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

const (
	patience = 10 * time.Second
	retry    = 2 * time.Millisecond
)

// Dir locks a directory against all other users. It polls, since a blocking flock cannot be given up.
func Dir(path string) (*os.File, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(retry) {
		dir, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		if err = unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB); err == nil && IsAt(dir, path+"/.") {
			return dir, nil
		} else if err == nil { // the last holder has removed it
			err = unix.ENOENT
		}
		if _ = dir.Close(); !errors.Is(err, unix.EWOULDBLOCK) || time.Now().After(deadline) {
			return nil, fmt.Errorf("lock %s, which another supervisor may be using: %w", path, err)
		}
	}
}

// IsAt reports whether an open file, which may be nil, is the one at path.
func IsAt(file *os.File, path string) bool {
	opened, _ := file.Stat()
	named, _ := os.Lstat(path)
	return os.SameFile(opened, named)
}

// Release unlocks and closes a file, which may be nil. Closing alone would leave the lock
// to a child that has been forked, and keeps a copy of the descriptor until its exec.
func Release(file *os.File) {
	_ = unix.Flock(int(file.Fd()), unix.LOCK_UN)
	_ = file.Close()
}
