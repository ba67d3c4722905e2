package placeholder

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/project"
)

// An exclusion is a repository's info/exclude, and the work tree that its patterns are
// relative to. It is empty outside git.
type exclusion struct{ File, WorkTree string }

// findExclusion looks for the repository that the place is in now. It calls watch with each
// directory in which a nearer one would appear, before it looks there.
func (p Place) findExclusion(watch func(dir string, mask uint32)) exclusion {
	const appears = unix.IN_CREATE | unix.IN_MOVED_TO
	for dir := filepath.Dir(p.Path); dir != "/"; dir = filepath.Dir(dir) {
		watch(dir, appears)
		gitDir := dir + "/.git"
		if text, isLink := strings.CutPrefix(strings.TrimRight(string(read(gitDir)), "\r\n"), "gitdir: "); isLink {
			return p.followGitLink(dir, text)
		}
		// `git init` writes HEAD after the templates, and fails if info/exclude appears while it copies those.
		if !exists(gitDir + "/HEAD") {
			watch(gitDir, appears)
		}
		if exists(gitDir + "/HEAD") {
			return exclusion{gitDir + "/info/exclude", dir}
		}
	}
	return exclusion{}
}

// followGitLink goes by where the git directory lies, never by its commondir file.
func (p Place) followGitLink(workTree, gitDir string) exclusion {
	if !filepath.IsAbs(gitDir) {
		gitDir = workTree + "/" + gitDir
	}
	gitDir, err := filepath.EvalSymlinks(gitDir)
	if parent := filepath.Dir(gitDir); filepath.Base(parent) == "worktrees" {
		gitDir = filepath.Dir(parent)
	}
	if err != nil || p.GitDir == "" || !pathname.Within(gitDir, p.GitDir) {
		return exclusion{}
	}
	return exclusion{gitDir + "/info/exclude", workTree}
}

// set adds or removes a placeholder's two lines.
func (e exclusion) set(path string, excluded bool) error {
	if strings.Contains(path, "\n") {
		return nil
	}
	flags, perm := unix.O_RDWR, uint32(0)
	if excluded {
		flags, perm = flags|unix.O_CREAT, 0o644
		_ = mkdir(filepath.Dir(e.File))
	}
	pattern := pathname.EscapeGlob(strings.TrimPrefix(path, e.WorkTree))
	lines := []byte(project.ExcludeMark + project.Hash(path) + "\n" + pattern + "\n")
	// Opening it for writing is an event for all that watch the repository.
	if bytes.Contains(read(e.File), lines) == excluded {
		return nil
	}
	file, err := nofollow.Open(e.File, flags, perm)
	if err != nil {
		return err
	}
	defer file.Close()
	return rewrite(file, lines, excluded)
}

func rewrite(file *os.File, lines []byte, wanted bool) error {
	old, err := readRegular(file)
	if err != nil {
		return err
	}
	// At the top, so that a last line without its newline stays as it is.
	updated := bytes.ReplaceAll(old, lines, nil)
	if wanted {
		updated = append(lines, updated...)
	}
	_, err = file.WriteAt(updated, 0)
	return errors.Join(err, file.Truncate(int64(len(updated))))
}
