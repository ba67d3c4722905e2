package placeholder

import (
	"os"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/filelock"
	"opencode-pty-supervisor/internal/project"
)

// In returns the keeper of a state directory.
func In(stateDir string) Keeper { return Keeper(stateDir + "/stand-ins") }

// Share joins the users of placeholders that a supervisor holds now. They then stay
// until release, even if that supervisor ends.
func (k Keeper) Share(paths []string) (release func()) {
	var records []*os.File
	for _, path := range paths {
		if record, err := os.Open(k.recordOf(path)); err == nil {
			_ = unix.Flock(int(record.Fd()), unix.LOCK_SH)
			records = append(records, record)
		}
	}
	return func() {
		for _, record := range records {
			filelock.Release(record)
		}
		for _, path := range paths {
			k.sweep(project.Hash(path))
		}
	}
}
