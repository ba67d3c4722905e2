package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A process is a pidfd, watched by the runtime's poller instead of a thread.
type process struct{ pidfd *os.File }

func adopt(pidfd int) process {
	_ = unix.SetNonblock(pidfd, true) // cannot fail on an open descriptor
	return process{os.NewFile(uintptr(pidfd), "pidfd")}
}

func (p process) kill() {
	withFD(p.pidfd, func(fd int) { _ = unix.PidfdSendSignal(fd, unix.SIGKILL, nil, 0) })
}

// end kills the process and releases the pidfd. It waits for the exit, unless the kernel
// cannot end the process in good time. It accepts the zero process.
func (p process) end() {
	if p.pidfd == nil {
		return
	}
	p.kill()
	_ = p.pidfd.SetReadDeadline(time.Now().Add(answerTimeout))
	_ = p.wait()
	closeAll(p.pidfd)
}

// enterMounts moves the calling thread into the process's mount namespace.
func (p process) enterMounts() (err error) {
	withFD(p.pidfd, func(fd int) { err = unix.Setns(fd, unix.CLONE_NEWNS) })
	return err
}

// wait blocks until the process has exited, and reaps it if it is our child.
func (p process) wait() error {
	raw, _ := p.pidfd.SyscallConn()
	return raw.Read(func(fd uintptr) bool {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		for errors.Is(err, unix.EINTR) {
			n, err = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		}
		if n == 0 {
			return false
		}
		_ = unix.Waitid(unix.P_PIDFD, int(fd), nil, unix.WEXITED, nil)
		return true
	})
}

// pid returns the process's ID as /proc shows it, or 0 if it is gone.
func (p process) pid() int {
	var info []byte
	withFD(p.pidfd, func(fd int) { info, _ = os.ReadFile(fmt.Sprintf("/proc/self/fdinfo/%d", fd)) })
	for line := range strings.Lines(string(info)) {
		if field, ok := strings.CutPrefix(line, "Pid:"); ok {
			pid, _ := strconv.Atoi(strings.TrimSpace(field))
			return max(pid, 0)
		}
	}
	return 0
}
