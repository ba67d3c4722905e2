// Package socket knows where a supervisor's socket is, and how to reach it.
package socket

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// System is the socket of the system service.
const System = "/run/opencode-pty/supervisor.sock"

// The variables that choose a socket.
const (
	Variable        = "OPTY_SOCKET"
	RuntimeVariable = "XDG_RUNTIME_DIR"
)

const inRuntimeDir = "/opencode-pty/supervisor.sock"

// Path returns this user's socket.
func Path() (string, error) {
	if path := os.Getenv(Variable); path != "" {
		return filepath.Abs(path)
	}
	if ownedByUs(System) || os.Geteuid() != 0 && ownedByUs(filepath.Dir(System)) {
		return System, nil
	}
	if path := InRuntimeDir(); path != "" {
		return path, nil
	}
	if path := InLoginDir(); ownedByUs(path) && !ownedByUs(Fallback()) {
		return path, nil
	}
	dir := filepath.Dir(Fallback())
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return "", fmt.Errorf("%w; set XDG_RUNTIME_DIR or OPTY_SOCKET", err)
	}
	var stat unix.Stat_t
	if unix.Lstat(dir, &stat) != nil || int(stat.Uid) != os.Geteuid() || stat.Mode&^unix.S_ISGID != unix.S_IFDIR|0o700 {
		return "", fmt.Errorf("%s is not a private directory of yours; remove it, or set XDG_RUNTIME_DIR or OPTY_SOCKET", dir)
	}
	return Fallback(), nil
}

// Fallback returns the socket of a user who has no runtime directory. It is not under
// TMPDIR, which differs between one user's programs.
func Fallback() string { return "/tmp/opencode-pty-" + strconv.Itoa(os.Geteuid()) + "/supervisor.sock" }

// LoginDir returns the runtime directory that systemd and elogind give this user.
func LoginDir() string { return "/run/user/" + strconv.Itoa(os.Geteuid()) }

// InLoginDir returns the socket in LoginDir, or "" if this user has no such directory.
func InLoginDir() string {
	if !ownedByUs(LoginDir()) {
		return ""
	}
	return LoginDir() + inRuntimeDir
}

// GuessRuntimeDir is for a program from which XDG_RUNTIME_DIR may have been withheld. It
// returns "" if the user has none, or has a supervisor only at Fallback.
func GuessRuntimeDir() string {
	if path := InLoginDir(); path == "" || ownedByUs(Fallback()) && !ownedByUs(path) {
		return ""
	}
	return LoginDir()
}

// InRuntimeDir returns the socket under XDG_RUNTIME_DIR, or "" if this user has none.
func InRuntimeDir() string {
	if dir := os.Getenv(RuntimeVariable); filepath.IsAbs(dir) && ownedByUs(dir) {
		return filepath.Join(dir, inRuntimeDir)
	}
	return ""
}

func ownedByUs(path string) bool {
	var stat unix.Stat_t
	return unix.Stat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}

// Connect returns a connected socket in blocking mode.
func Connect(path string) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = withAddress(path, func(address unix.Sockaddr) error { return unix.Connect(fd, address) })
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, &fs.PathError{Op: "connect to", Path: path, Err: err}
	}
	return fd, nil
}

// IsAbsent reports whether an error from Connect means that nobody listens.
func IsAbsent(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ECONNREFUSED)
}

// Listen returns a non-blocking socket that listens at path, with mode 0600.
func Listen(path string) (int, error) {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return -1, err
	}
	err = unix.Fchmod(fd, 0o600) // bind gives the file this mode from its first moment
	if err == nil {
		err = withAddress(path, func(address unix.Sockaddr) error { return unix.Bind(fd, address) })
	}
	if err == nil {
		err = unix.Listen(fd, unix.SOMAXCONN)
	}
	if err != nil {
		_ = unix.Close(fd)
		return -1, &fs.PathError{Op: "listen on", Path: path, Err: err}
	}
	return fd, nil
}

// withAddress gets around the kernel's limit of 107 bytes for the whole path.
func withAddress(path string, use func(unix.Sockaddr) error) error {
	if len(path) >= len(unix.RawSockaddrUnix{}.Path) {
		dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(dir)
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir, filepath.Base(path))
	}
	return use(&unix.SockaddrUnix{Name: path})
}
