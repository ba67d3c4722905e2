package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// burstMs is how long Intercept keeps its thread after a call. The runtime's poller would
// triple the cost of each call in a burst.
const burstMs = 2

// An Op says what an intercepted call does.
type Op uint8

// The operations. OpCreate is an open with O_CREAT and O_EXCL.
const (
	OpRemove Op = iota
	OpRemoveDir
	OpMakeDir
	OpCreate
	OpRename
	OpSymlink
)

// A Call is an intercepted system call. The command can change what its arguments point to
// at any time, so nothing that must hold may depend on a Call. The guards are what holds.
type Call struct {
	Op Op
	// Path is the name that is made or removed. From is the old name for OpRename, and the
	// link's text for OpSymlink. Names are absolute, and lead through no symlink.
	Path, From string
	// Flags are those of open or renameat2, and Mode is that of open, less the umask.
	Flags, Mode uint32
	// Thread tells callers apart.
	Thread int
}

// An Interceptor decides about a command's calls.
type Interceptor interface {
	// Wants is given each name as the command spelled it, and must be quick.
	Wants(op Op, name string) bool
	// Answer either does what the call asks for, or returns ErrContinue. Any other error
	// must wrap a unix.Errno. After an OpCreate has been done, the command gets Path opened.
	Answer(Call) error
}

// ErrContinue leaves an intercepted call to the kernel.
var ErrContinue = errors.New("the call is left to the kernel")

// receiveListener follows the launcher's first report.
func (l *Launcher) receiveListener() error {
	var errno error
	var size int
	rights := make([]byte, unix.CmsgSpace(4))
	raw, _ := l.control.SyscallConn()
	err := raw.Read(func(fd uintptr) bool {
		_, size, _, _, errno = unix.Recvmsg(int(fd), make([]byte, 1), rights, unix.MSG_CMSG_CLOEXEC)
		return !errors.Is(errno, unix.EAGAIN)
	})
	messages, _ := unix.ParseSocketControlMessage(rights[:max(size, 0)])
	if len(messages) == 0 { // the kernel drops a descriptor for which we have no room
		return explain(fmt.Errorf("%w: receive its seccomp listener: %w", ErrStale, cmp.Or(err, errno, error(unix.EMFILE))))
	}
	fds, _ := unix.ParseUnixRights(&messages[0])
	_ = unix.SetNonblock(fds[0], true)
	// From Linux 6.6 on, this lets a call and its answer share one processor.
	_ = unix.IoctlSetInt(fds[0], unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP)
	l.listener = os.NewFile(uintptr(fds[0]), "listener")
	return nil
}

// Intercept serves the calls of a plan that has Intercept set, until the launcher is closed.
func (l *Launcher) Intercept(interceptor Interceptor) {
	raw, err := l.listener.SyscallConn()
	if err != nil {
		return
	}
	buffer := make([]byte, unix.PathMax)
	_ = raw.Read(func(fd uintptr) bool {
		for wait := 0; ; wait = burstMs {
			ready := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
			if _, err := unix.Poll(ready, wait); errors.Is(err, unix.EINTR) {
				continue
			}
			if ready[0].Revents&unix.POLLIN == 0 {
				return ready[0].Revents&unix.POLLHUP != 0
			}
			var n notification
			if ioctl(fd, unix.SECCOMP_IOCTL_NOTIF_RECV, &n) == nil {
				n.answer(fd, buffer, interceptor)
			}
		}
	})
}

func (n *notification) answer(listener uintptr, buffer []byte, interceptor Interceptor) {
	call, err := n.decode(buffer, interceptor)
	if err == nil {
		if ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ID_VALID, &n.id) != nil {
			return // the caller has been killed, so its PID may have been another's
		}
		err = interceptor.Answer(call)
	}
	if err == nil && call.Op == OpCreate {
		if err = n.handOver(listener, call); err == nil {
			return
		}
	}
	r := response{id: n.id}
	if errno, failed := errors.AsType[unix.Errno](err); failed {
		r.errno = -int32(errno)
	} else if err != nil {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	_ = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, &r) // fails if the caller has been killed
}

// Move does among the command's mounts what a rename of a regular file would, if that had
// no mounts in its way. A From that is a mount point stays.
func (l *Launcher) Move(from, to string) (err error) {
	l.whileOpen(func() { _, _, err = l.workspace.call(message{Op: opMove, From: from, To: to}, l.pidfd) })
	return err
}
