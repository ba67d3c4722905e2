package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/wire"
)

// handOverTimeout is how long a predecessor may take to finish stopping.
const handOverTimeout = 20 * time.Second

type listener struct {
	file *os.File
	path string
	// lock and bound are nil if systemd owns the socket.
	lock    *os.File
	bound   fs.FileInfo
	closing sync.Once
}

// inheritedListener returns the socket that systemd passed, if it did.
func inheritedListener() *listener {
	const fd = 3
	if os.Getenv("LISTEN_PID") != strconv.Itoa(os.Getpid()) || os.Getenv("LISTEN_FDS") != "1" {
		return nil
	}
	name, _ := unix.Getsockname(fd)
	address, ok := name.(*unix.SockaddrUnix)
	if !ok {
		return nil
	}
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, true)
	return &listener{file: os.NewFile(fd, "listener"), path: address.Name}
}

// checkVacant fails unless path is missing or a socket that nobody listens on.
func checkVacant(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // if it is more than missing, listening will tell
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; it was left alone", path)
	}
	fd, err := socket.Connect(path)
	if err == nil {
		_ = unix.Close(fd)
		return fmt.Errorf("another supervisor is already listening on %s", path)
	}
	if socket.IsAbsent(err) {
		return nil
	}
	return err
}

// listen replaces a stale socket, under a lock that it keeps.
func listen(ctx context.Context, path string) (*listener, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(path+".lock", os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	err = awaitPredecessor(ctx, path, func() bool { return unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil })
	if err == nil {
		err = checkVacant(path)
	}
	var fd int
	if err == nil {
		_ = os.Remove(path)
		fd, err = socket.Listen(path)
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	bound, _ := os.Lstat(path)
	return &listener{file: os.NewFile(uintptr(fd), "listener"), path: path, lock: lock, bound: bound}, nil
}

// awaitPredecessor retries claim while another supervisor holds on without
// listening, as one does that is starting or stopping.
func awaitPredecessor(ctx context.Context, path string, claim func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, handOverTimeout)
	defer cancel()
	for !claim() {
		if err := checkVacant(path); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("another supervisor for %s is still running, but does not listen", path)
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// accept hands over each connection until ctx ends.
func (l *listener) accept(ctx context.Context, welcome func(fd int)) error {
	raw, _ := l.file.SyscallConn()
	// Giving this up makes room to tell a client that no descriptor is left.
	reserve, _ := os.Open(os.DevNull)
	defer func() { _ = reserve.Close() }()
	err := raw.Read(func(listening uintptr) bool {
		for ctx.Err() == nil {
			fd, _, err := unix.Accept4(int(listening), unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
			if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) {
				_ = reserve.Close()
				err = turnAway(int(listening))
				reserve, _ = os.Open(os.DevNull)
			} else if err == nil {
				welcome(fd)
			}
			if errors.Is(err, unix.EAGAIN) {
				return false
			}
			if err != nil {
				time.Sleep(10 * time.Millisecond) // short of something; no event will say when it is back
			}
		}
		return true
	})
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func turnAway(listening int) error {
	fd, _, err := unix.Accept4(listening, unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "client")
	defer file.Close()
	_ = wire.NewConn(file).WriteError(errNoDescriptors.Error())
	return nil
}

var errNoDescriptors = errors.New("the supervisor is out of file descriptors: end some sessions, or raise its limit (ulimit -n, LimitNOFILE=)")

// close stops listening, and removes the socket if that is still ours.
func (l *listener) close() {
	l.closing.Do(func() {
		if now, err := os.Lstat(l.path); err == nil && l.bound != nil && os.SameFile(now, l.bound) {
			_ = os.Remove(l.path)
		}
		_ = l.file.Close()
	})
}

// release lets a successor start.
func (l *listener) release() {
	l.close()
	_ = l.lock.Close()
}

// notifySystemd speaks sd_notify, if somebody listens.
func notifySystemd(message string) {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return
	}
	if fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0); err == nil {
		_ = unix.Sendto(fd, []byte(message), 0, &unix.SockaddrUnix{Name: address})
		_ = unix.Close(fd)
	}
}
