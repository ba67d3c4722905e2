// Package peer decides which processes a supervisor serves.
package peer

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

var errGone = errors.New("the client process has exited")

// A Gate admits the processes of one user and group, unless they are sandboxed.
type Gate struct {
	uid, gid int
	userNS   uint64 // its inode
	pin      Pin
}

// NewGate returns a gate for this process's user and group.
func NewGate(pin Pin) *Gate {
	var userNS unix.Stat_t
	_ = unix.Stat("/proc/self/ns/user", &userNS)
	return &Gate{uid: os.Geteuid(), gid: os.Getegid(), userNS: userNS.Ino, pin: pin}
}

// A Peer is the process that made a connection.
type Peer struct {
	// PID is 0 for a process outside the supervisor's PID namespace.
	PID, UID, GID int

	gate       *Gate
	pidfd      int
	invocation string
}

// Admit identifies and checks the peer of a socket. It returns the peer even
// with an error, to be logged and closed.
func (g *Gate) Admit(socket int) (*Peer, error) {
	p := &Peer{gate: g, pidfd: -1}
	cred, err := unix.GetsockoptUcred(socket, unix.SOL_SOCKET, unix.SO_PEERCRED)
	if err != nil {
		return p, fmt.Errorf("identify the client: %w", err)
	}
	p.PID, p.UID, p.GID = int(cred.Pid), int(cred.Uid), int(cred.Gid)
	switch {
	case p.UID != g.uid:
		return p, fmt.Errorf("this supervisor serves uid %d, not uid %d", g.uid, p.UID)
	case p.GID != g.gid:
		return p, fmt.Errorf("this supervisor serves gid %d, not gid %d", g.gid, p.GID)
	case p.PID == 0:
		return p, errors.New("the client is outside the supervisor's PID namespace, so it cannot be checked")
	}
	if p.pidfd, err = openPidfd(socket, p.PID); err != nil {
		return p, err
	}
	if p.isSandboxed() {
		if !p.alive() {
			return p, errGone
		}
		return p, errors.New("a process inside a sandbox cannot start or control sessions")
	}
	return p, p.Recheck()
}

func openPidfd(socket, pid int) (int, error) {
	pidfd, err := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PEERPIDFD)
	if errors.Is(err, unix.ENOPROTOOPT) { // before Linux 6.5
		pidfd, err = unix.PidfdOpen(pid, 0)
	}
	switch {
	case errors.Is(err, unix.ESRCH), errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOENT):
		return -1, errGone
	case errors.Is(err, unix.EMFILE):
		return -1, fmt.Errorf("the supervisor is out of file descriptors: %w", err)
	case err != nil:
		return -1, fmt.Errorf("identify the client: %w", err)
	}
	return pidfd, nil
}

// isSandboxed goes by two marks that every session has, under any supervisor,
// and cannot shed: another user namespace, and a seccomp filter.
func (p *Peer) isSandboxed() bool {
	if userNS, err := p.userNS(); err == nil && userNS == p.gate.userNS {
		return false
	}
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID))
	return !strings.Contains(string(status), "\nSeccomp:\t0\n")
}

// userNS asks the pidfd where it can (Linux 6.11), which is faster than /proc.
func (p *Peer) userNS() (inode uint64, err error) {
	var stat unix.Stat_t
	if fd, ioctlErr := unix.IoctlRetInt(p.pidfd, unix.PIDFD_GET_USER_NAMESPACE); ioctlErr == nil {
		defer unix.Close(fd)
		err = unix.Fstat(fd, &stat)
	} else {
		err = unix.Stat(fmt.Sprintf("/proc/%d/ns/user", p.PID), &stat)
	}
	return stat.Ino, err
}

// Recheck confirms that the peer is alive and still satisfies the pin.
func (p *Peer) Recheck() error {
	err := p.checkPin()
	// Last, for it shows that the PID named this process all along.
	if !p.alive() {
		return errGone
	}
	return err
}

func (p *Peer) alive() bool {
	for {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(p.pidfd), Events: unix.POLLIN}}, 0)
		if !errors.Is(err, unix.EINTR) {
			return err == nil && n == 0
		}
	}
}

// Continue sends the peer SIGCONT.
func (p *Peer) Continue() error { return unix.PidfdSendSignal(p.pidfd, unix.SIGCONT, nil, 0) }

// Close releases the peer's pidfd.
func (p *Peer) Close() {
	if p.pidfd >= 0 {
		_ = unix.Close(p.pidfd)
		p.pidfd = -1
	}
}
