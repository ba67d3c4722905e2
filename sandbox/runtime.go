package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const programName = "opencode-pty-launcher"

// A Runtime holds a sealed copy of the launcher program, which neither a
// session nor an upgrade can change.
type Runtime struct{ program *os.File }

// NewRuntime copies the launcher program at path.
func NewRuntime(path string) (*Runtime, error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer source.Close()

	const flags = unix.MFD_CLOEXEC | unix.MFD_ALLOW_SEALING
	fd, err := unix.MemfdCreate(programName, flags|unix.MFD_EXEC)
	if errors.Is(err, unix.EINVAL) { // before Linux 6.3
		fd, err = unix.MemfdCreate(programName, flags)
	}
	if err != nil {
		return nil, fmt.Errorf("copy the launcher to memory (vm.memfd_noexec must be below 2): %w", err)
	}
	program := os.NewFile(uintptr(fd), programName)
	if _, err = io.Copy(program, source); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SEAL|unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_WRITE)
	}
	if err != nil {
		closeAll(program)
		return nil, fmt.Errorf("copy the launcher to memory: %w", err)
	}
	return &Runtime{program}, nil
}

// Close releases the copy. Running workspaces are not affected.
func (r *Runtime) Close() error { return r.program.Close() }
