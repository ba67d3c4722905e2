package watch

import (
	"sync"

	"golang.org/x/sys/unix"
)

// Mounts counts the changes to this process's mount table.
type Mounts struct {
	fd int

	mu      sync.Mutex
	changes int
}

// NewMounts starts counting.
func NewMounts() (*Mounts, error) {
	fd, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return &Mounts{fd: fd}, err
}

// Epoch returns a number that differs whenever the table has changed in between.
func (m *Mounts) Epoch() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	// The kernel reports each change to one poll.
	if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(m.fd), Events: unix.POLLPRI}}, 0); n != 0 {
		m.changes++
	}
	return m.changes
}

// Close stops counting.
func (m *Mounts) Close() { _ = unix.Close(m.fd) }
