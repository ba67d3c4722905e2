package project

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
)

// Sweep removes the scratch directories that no supervisor holds any more.
func (d Dir) Sweep() {
	entries, _ := os.ReadDir(string(d) + "/scratch")
	for _, entry := range entries {
		_ = removeUnlessLocked(string(d) + "/scratch/" + entry.Name())
	}
}

// Cleaned lists projects by what became of their private homes.
type Cleaned struct {
	Removed, InUse []string
	// WithFiles has those that were kept for their files, and the paths of those.
	WithFiles map[string][]string
}

// Clean removes the private homes of a project and profile. An empty name stands for every one.
// With keepFiles, it keeps those in which sessions have made visible files.
func (d Dir) Clean(project, profile string, keepFiles bool) (cleaned Cleaned, err error) {
	cleaned = Cleaned{Removed: []string{}, InUse: []string{}, WithFiles: map[string][]string{}}
	openUp(unix.AT_FDCWD, string(d))
	openUp(unix.AT_FDCWD, string(d)+"/homes")
	entries, _ := os.ReadDir(string(d) + "/homes")
	for _, entry := range entries {
		dir := string(d) + "/homes/" + entry.Name()
		openUp(unix.AT_FDCWD, dir)
		openUp(unix.AT_FDCWD, dir+"/home")
		content, _ := os.ReadFile(dir + "/project")
		recorded := string(content)
		if !entry.IsDir() || project != "" && recorded != project || profile != "" && entry.Name() != Name(recorded, profile) {
			continue
		}
		if keepFiles {
			names := sessionsFiles(dir + "/home")
			for _, name := range names {
				cleaned.WithFiles[recorded] = append(cleaned.WithFiles[recorded], dir+"/home/"+name)
			}
			if len(names) > 0 {
				continue
			}
		}
		switch failure := removeUnlessLocked(dir); {
		case failure == nil:
			cleaned.Removed = append(cleaned.Removed, recorded)
		case errors.Is(failure, unix.EWOULDBLOCK):
			cleaned.InUse = append(cleaned.InUse, recorded)
		default:
			err = errors.Join(err, failure)
		}
	}
	return cleaned, err
}

func removeUnlessLocked(dir string) error {
	lock, err := lockDir(dir, unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer filelock.Release(lock)
	return removeAll(dir)
}
