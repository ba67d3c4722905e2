// Package placeholder puts inert files where OpenCode would load code from. A mount
// needs something to sit on, so this is what lets a sandbox keep those names
// from being created.
//
// Each placeholder has a record in the state directory, made before it and removed
// after it. Its users hold a shared lock on that, so whoever can lock it alone
// may clear it away, be that the last user or the next start after a crash.
package placeholder

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Names are what OpenCode loads from a directory.
var Names = []string{dirName, "opencode.json", "opencode.jsonc"}

const dirName = ".opencode"

// content names the schema, or OpenCode v1 would rewrite the file to add it.
const content = "{\"$schema\": \"https://opencode.ai/config.json\"}\n"

// litter is what OpenCode itself installs into every config directory.
var litter = []string{".gitignore", "package.json", "package-lock.json", "bun.lock", "node_modules"}

// A Place is where a placeholder goes.
type Place struct {
	Path string
	// Exclude is the repository's info/exclude, and WorkTree what its patterns are
	// relative to. Both are empty outside git.
	Exclude, WorkTree string
}

func (p Place) key() string {
	hash := sha256.Sum256([]byte(p.Path))
	return fmt.Sprintf("%x", hash[:12])
}

// create fails with fs.ErrExist if the name is taken.
func (p Place) create() error {
	if filepath.Base(p.Path) == dirName {
		return mkdir(p.Path)
	}
	file, err := open(p.Path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if err != nil {
		return err
	}
	_, err = file.WriteString(content)
	return errors.Join(err, file.Close())
}

// isInert reports whether the placeholder is there, and holds nothing of the user's.
func (p Place) isInert() bool {
	if filepath.Base(p.Path) != dirName {
		return string(read(p.Path)) == content
	}
	dir, err := open(p.Path, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(litter, name) }) {
		return false
	}
	var manifest map[string]map[string]string
	if data := read(p.Path + "/package.json"); len(data) > 0 && json.Unmarshal(data, &manifest) != nil {
		return false
	}
	for section, entries := range manifest {
		for name := range entries {
			if section != "dependencies" || !strings.HasPrefix(name, "@opencode") {
				return false
			}
		}
	}
	return true
}

func (p Place) remove() error {
	dir, err := open(filepath.Dir(p.Path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer dir.Close()
	return os.RemoveAll(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(p.Path)))
}

// setExcluded adds or removes the placeholder's two lines in info/exclude.
func (p Place) setExcluded(excluded bool) error {
	if p.Exclude == "" || strings.Contains(p.Path, "\n") {
		return nil
	}
	flags := unix.O_RDWR
	if excluded {
		flags |= unix.O_CREAT
		_ = mkdir(filepath.Dir(p.Exclude))
	}
	file, err := open(p.Exclude, flags)
	if err != nil {
		return err
	}
	defer file.Close()
	old, err := readRegular(file)
	if err != nil {
		return err
	}
	pattern := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(strings.TrimPrefix(p.Path, p.WorkTree))
	lines := []byte("# opty's stand-in " + p.key() + "\n" + pattern + "\n")
	// At the top, so that a last line without its newline stays as it is.
	updated := bytes.ReplaceAll(old, lines, nil)
	if excluded {
		updated = append(lines, updated...)
	}
	if len(updated) == len(old) {
		return nil
	}
	_, err = file.WriteAt(updated, 0)
	return errors.Join(err, file.Truncate(int64(len(updated))))
}

// open follows no symlink, since sessions write all these directories.
func open(path string, flags int) (*os.File, error) {
	how := unix.OpenHow{Flags: uint64(flags | unix.O_CLOEXEC), Resolve: unix.RESOLVE_NO_SYMLINKS}
	if flags&unix.O_PATH == 0 {
		how.Flags |= unix.O_NONBLOCK
	}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o644
	}
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &how)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func mkdir(path string) error {
	parent, err := open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer parent.Close()
	return unix.Mkdirat(int(parent.Fd()), filepath.Base(path), 0o755)
}

func read(path string) []byte {
	file, err := open(path, unix.O_RDONLY)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := readRegular(file)
	return data
}

func readRegular(file *os.File) ([]byte, error) {
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > 4<<20 {
		return nil, fmt.Errorf("%s is not a regular file of a sensible size", file.Name())
	}
	return io.ReadAll(file)
}
