package held

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/nofollow"

	"golang.org/x/sys/unix"
)

// This file reads and writes where sessions can write too. No function follows a symlink.

// A version is a file or symlink in memory.
type version struct {
	Node
	Data []byte
	Perm uint32
}

func textFile(data []byte) version {
	return version{Node: Node{Entry: Entry{Kind: File}}, Data: data, Perm: 0o600}
}

func symlink(text string) version {
	return version{Node: Node{Entry: Entry{Kind: Link}}, Data: []byte(text)}
}

func byDescriptor(file *os.File) string { return nofollow.FDPath(int(file.Fd())) }

// isDoneOrGone reports whether a call succeeded, or failed only because its path leads nowhere.
func isDoneOrGone(err error) bool { return err == nil || nofollow.IsGone(err) }

// read returns the zero version for a path that is neither a file nor a symlink.
func read(path string) (v version, err error) {
	handle, err := nofollow.Open(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		if isDoneOrGone(err) {
			err = nil
		}
		return v, err
	}
	defer handle.Close()
	var stat unix.Stat_t
	if err := unix.Fstat(int(handle.Fd()), &stat); err != nil {
		return v, err
	}
	switch v.Node, v.Perm = nodeOf(&stat), stat.Mode&0o777; v.Kind {
	case Link:
		v.Data = make([]byte, unix.PathMax)
		n, linkErr := unix.Readlinkat(int(handle.Fd()), "", v.Data)
		v.Data, err = v.Data[:max(n, 0)], linkErr
	case File:
		v.Data, err = readAll(handle)
	default:
		return version{}, nil
	}
	v.Sum = sha256.Sum256(v.Data)
	return v, err
}

func readAll(handle *os.File) ([]byte, error) {
	file, err := os.Open(byDescriptor(handle))
	if err != nil {
		return nil, &fs.PathError{Op: "read", Path: handle.Name(), Err: errors.Unwrap(err)}
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxBytes+1))
	if len(data) > maxBytes {
		return nil, errTooLarge
	}
	return data, err
}

// create makes a name that is free.
func create(path string, v version) error {
	if v.Kind == Link {
		return nofollow.ByName(path, func(name string) error { return unix.Symlink(string(v.Data), name) })
	}
	file, err := nofollow.Open(path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(file, v), file.Close())
}

// replace puts a version in place of whatever is there, in one step unless that is a directory.
func replace(path string, v version) error {
	temporary := "/.opty-" + randomName()
	err := create(filepath.Dir(path)+temporary, v)
	if err == nil {
		err = nofollow.ByName(path, func(name string) error {
			if err := unix.Rename(filepath.Dir(name)+temporary, name); !errors.Is(err, unix.EISDIR) {
				return err
			}
			return cmp.Or(os.RemoveAll(name), unix.Rename(filepath.Dir(name)+temporary, name))
		})
	}
	if err != nil {
		_ = remove(filepath.Dir(path) + temporary)
	}
	return err
}

// overwrite keeps the file's inode, and so the mounts that are on it or made of it.
func overwrite(path string, v version) error {
	grantAccess(path, 0o600)
	file, err := nofollow.Open(path, unix.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return errors.Join(fill(file, v), file.Close())
}

// fill writes once, and pads the data to the old length until it can cut the file. So a
// reader of text does not find the old end after the new.
func fill(file *os.File, v version) error {
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, fmt.Errorf("%s is not a regular file", file.Name()))
	}
	padding := bytes.Repeat([]byte{'\n'}, max(int(min(info.Size(), maxBytes))-len(v.Data), 0))
	if _, err = file.WriteAt(append(slices.Clip(v.Data), padding...), 0); err == nil && info.Size() > int64(len(v.Data)) {
		err = file.Truncate(int64(len(v.Data)))
	}
	if err == nil && uint32(info.Mode().Perm()) != v.Perm {
		err = file.Chmod(fs.FileMode(v.Perm))
	}
	if err == nil && v.Modified != 0 {
		_ = os.Chtimes(byDescriptor(file), time.Time{}, time.Unix(0, v.Modified)) // only spares git some hashing
	}
	return err
}

// remove removes a file or a whole tree.
func remove(path string) error {
	if err := nofollow.ByName(path, os.RemoveAll); !isDoneOrGone(err) {
		return err
	}
	return nil
}

// removeDir removes only an empty one.
func removeDir(dir string) error { return nofollow.ByName(dir, unix.Rmdir) }

// MakeDir makes a directory.
func MakeDir(dir string) error {
	return nofollow.ByName(dir, func(name string) error { return unix.Mkdir(name, 0o755) })
}

// makeDirs makes dir, and those between top and dir, in place of any files.
func makeDirs(top, dir string) error {
	if len(dir) <= len(top) {
		return nil
	}
	if err := makeDirs(top, filepath.Dir(dir)); err != nil {
		return err
	}
	return nofollow.ByName(dir, func(name string) error {
		if info, err := os.Lstat(name); err == nil && info.IsDir() {
			return nil
		}
		_ = unix.Unlink(name)
		return unix.Mkdir(name, 0o755)
	})
}

// grantAccess gives the owner of a file or directory rights that a session has taken away.
func grantAccess(path string, rights fs.FileMode) {
	if handle, err := nofollow.Open(path, unix.O_PATH, 0); err == nil {
		defer handle.Close()
		if info, err := handle.Stat(); err == nil && info.Mode()&rights != rights {
			_ = os.Chmod(byDescriptor(handle), info.Mode().Perm()|rights)
		}
	}
}

func randomName() string { return strings.ToLower(rand.Text()[:16]) }

// Read returns the content of a file or the text of a symlink, or nil.
func Read(path string) []byte {
	v, _ := read(path)
	return v.Data
}
