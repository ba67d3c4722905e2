// Package placeholder takes the names from which an agent would load code. A mount needs
// something to sit on, so this is what lets a sandbox keep those names from being created.
//
// A directory's placeholder is an empty directory. A file's is a symlink that leads nowhere,
// which agents, formatters and packagers take for no file. Its target is in opty's state
// directory, which no session can reach.
//
// Each placeholder has a record in the state directory, made before it and removed
// after it. Its users hold a shared lock on that, so whoever can lock it alone
// may clear it away, be that the last user or the next start after a crash.
//
//	placeholder.go  what a placeholder is
//	keeper.go       making and removing one, in step with its record
//	record.go       the stored format, and the released one
//	hold.go         keeping some in place, whatever the host does
//	link.go         a file's symlink, and what the user writes through it
//	exclude.go      hiding them from git
package placeholder

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"opencode-pty-supervisor/internal/nofollow"

	"golang.org/x/sys/unix"
)

// A Place is where a placeholder goes.
type Place struct {
	// Path has no symlink in it, and its directory exists.
	Path string
	// Dir asks for a directory, which is removed at the end only if it has nothing but Litter.
	Dir    bool
	Litter Litter
	// GitDir is the project's git directory, if it has one. A .git file is followed only
	// into that, since a session can write one.
	GitDir string
}

// Litter is what an agent itself puts in its directory.
type Litter struct {
	Names []string
	// Packages begins the names of the agent's own dependencies. A package.json that has
	// anything else is the user's.
	Packages string
}

// hasOnlyLitter reports whether the directory is there, and holds nothing of the user's.
func (p Place) hasOnlyLitter() bool {
	dir, err := nofollow.Open(p.Path, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil || slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(p.Litter.Names, name) }) {
		return false
	}
	var manifest map[string]map[string]string
	if data := read(p.Path + "/package.json"); len(data) > 0 && json.Unmarshal(data, &manifest) != nil {
		return false
	}
	for section, entries := range manifest {
		for name := range entries {
			if section != "dependencies" || !strings.HasPrefix(name, p.Litter.Packages) {
				return false
			}
		}
	}
	return true
}

// remove takes only the litter out of a directory, so a file that has just arrived keeps it.
func (p Place) remove() error {
	for _, name := range p.Litter.Names {
		if err := nofollow.ByName(p.Path+"/"+name, os.RemoveAll); err != nil {
			return err
		}
	}
	return nofollow.ByName(p.Path, os.Remove)
}

func mkdir(path string) error {
	return nofollow.ByName(path, func(name string) error { return unix.Mkdir(name, 0o755) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func read(path string) []byte {
	file, err := nofollow.Open(path, unix.O_RDONLY, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := readRegular(file)
	return data
}

func readRegular(file *os.File) ([]byte, error) {
	const limit = 4 << 20
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return nil, fmt.Errorf("%s is not a regular file of a sensible size", file.Name())
	}
	return io.ReadAll(io.NewSectionReader(file, 0, limit))
}
