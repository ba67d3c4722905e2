// Package project keeps what is stored on disk for a project, and outlasts its
// workspaces. A user may run several supervisors on one state directory:
//
//	homes/NAME-HASH/     one for each project and profile; a shared lock marks it in use
//	  project            the project's path
//	  home/              what sessions see as their home
//	  points/HASH        the path of a mount point in that; see points.go
//	  caches/NAME/       changes to a host cache; an exclusive lock marks their one user
//	exposed/HASH         an empty file for each tree that sessions could ever write
//	held/                held changes; see package held
//	history/             checkpoints; see package history
//	remotes/NAME-HASH    the remotes that a grant has pinned; see pins.go
//	scratch/RANDOM/      one workspace's /tmp and the like; locked while it lives
//
// Outside held/, sessions write only home/ and what is under scratch/RANDOM/.
package project

import (
	"crypto/sha256"
	"encoding/hex"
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

func (d Dir) homeDir(project, profile string) string {
	return string(d) + "/homes/" + Name(project, profile)
}

// Home returns the private home of a project and profile, which need not exist.
func (d Dir) Home(project, profile string) string { return d.homeDir(project, profile) + "/home" }

// Name names the directories of a project and profile. It is part of the stored format.
func Name(project, profile string) string {
	name := strings.Map(func(r rune) rune {
		if r == '-' || r == '_' || r >= '0' && r <= '9' || r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' {
			return r
		}
		return -1
	}, filepath.Base(project))
	return fmt.Sprintf("%.40s-%s", name, Hash(project+"\x00"+profile))
}

// Hash returns the HASH in the names of stored files. It is part of the stored format too.
func Hash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

// Exposure returns the file that exists if sessions could ever write the tree.
func (d Dir) Exposure(tree string) string { return string(d) + "/exposed/" + Hash(tree) }

// Expose records that sessions can write the tree, for good: what they planted
// there outlasts their home.
func (d Dir) Expose(tree string) error {
	mark := d.Exposure(tree)
	if unix.Access(mark, unix.F_OK) == nil {
		return nil
	}
	if err := d.Make(filepath.Dir(mark)); err != nil {
		return unusable(err)
	}
	return unusable(createOnce(mark, ""))
}

const ownerAccess fs.FileMode = 0o700

// Ensure makes the state directory, or gives the user access to it again.
func (d Dir) Ensure() error { return d.Make(string(d)) }

// Make does the same for a directory in it, and for those in between.
func (d Dir) Make(dir string) error {
	if len(dir) > len(d) {
		if err := d.Make(filepath.Dir(dir)); err != nil {
			return err
		}
	}
	switch info, err := os.Lstat(dir); {
	case err != nil:
		return os.MkdirAll(dir, ownerAccess)
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory; remove it", dir)
	case info.Mode()&ownerAccess != ownerAccess:
		return os.Chmod(dir, ownerAccess)
	}
	return nil
}

// CheckVersion makes a store's directory, and records its format or checks that it is this one.
func (d Dir) CheckVersion(dir, format string) error {
	if err := d.Make(dir); err != nil {
		return err
	}
	version, err := os.ReadFile(dir + "/version")
	switch {
	case len(version) == 0 && (err == nil || errors.Is(err, fs.ErrNotExist)):
		return os.WriteFile(dir+"/version", []byte(format), 0o600)
	case err == nil && string(version) != format:
		return fmt.Errorf("%s was written by a newer opty; upgrade this one", dir)
	}
	return err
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
