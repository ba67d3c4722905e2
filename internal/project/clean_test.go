package project

import (
	"testing"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
)

func TestAForkedChildKeepsNoHomeInUse(t *testing.T) {
	state := Dir(t.TempDir())
	storage, err := state.Open(t.Context(), "/code/app", "", false)
	h.Must(t, err)
	for _, lock := range storage.locks {
		inherited, err := unix.Dup(int(lock.Fd()))
		h.Must(t, err)
		defer unix.Close(inherited)
	}
	cleaned, err := state.Clean("", "", false)
	h.Must(t, err)
	h.Equal(t, len(cleaned.InUse), 1)

	storage.Close()
	cleaned, err = state.Clean("", "", false)
	h.Must(t, err)
	h.Equal(t, len(cleaned.Removed), 1)
}
