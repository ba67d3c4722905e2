package sandbox

import (
	"bytes"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are the kernel's struct seccomp_notif, seccomp_notif_resp and seccomp_notif_addfd.
type (
	notification struct {
		id        uint64
		pid, _    uint32
		number, _ uint32
		_         uint64
		args      [6]uint64
	}
	response struct {
		id    uint64
		_     int64
		errno int32
		flags uint32
	}
	addition struct {
		id                        uint64
		flags, source, _, fdFlags uint32
	}
)

// decode returns ErrContinue for a call that is not wanted, or cannot be read.
func (n *notification) decode(buffer []byte, interceptor Interceptor) (call Call, err error) {
	c := nameCalls[slices.IndexFunc(nameCalls, func(c nameCall) bool { return c.number == n.number })]
	if call.Op, call.Thread = c.op, int(n.pid); c.flags != 0 {
		call.Flags = uint32(n.args[c.flags-1])
	}
	if call.Op == OpRemove && call.Flags&unix.AT_REMOVEDIR != 0 {
		call.Op = OpRemoveDir
	}
	call.Path, call.From = n.text(c.path, buffer), n.text(c.from, buffer)
	if !interceptor.Wants(call.Op, call.Path) && (call.Op != OpRename || !interceptor.Wants(call.Op, call.From)) {
		return call, ErrContinue
	}
	if call.Path, err = n.resolve(call.Path); err == nil && call.Op == OpRename {
		call.From, err = n.resolve(call.From)
	}
	if err == nil && call.Op == OpCreate {
		call.Mode, err = n.lessUmask(uint32(n.args[c.flags]))
	}
	if err != nil {
		return call, ErrContinue
	}
	return call, nil
}

func (n *notification) lessUmask(mode uint32) (uint32, error) {
	status, err := readAt(unix.AT_FDCWD, n.proc("status"))
	_, rest, _ := strings.Cut(status, "\nUmask:\t")
	umask, _ := strconv.ParseUint(rest[:min(len(rest), 4)], 8, 32)
	return mode &^ uint32(umask) & 0o777, err
}

func (n *notification) proc(file string) string { return fmt.Sprintf("/proc/%d/%s", n.pid, file) }

// text returns the string that an argument points to, or "". Most are short, and reading
// on into an unmapped page would fail, so it reads a little at a time.
func (n *notification) text(arg uint32, buffer []byte) string {
	const step = 256
	for got := 0; arg != 0 && got+step <= len(buffer); {
		at := uintptr(n.args[arg-1]) + uintptr(got)
		size := step - int(at%step)
		local := []unix.Iovec{{Base: &buffer[got], Len: uint64(size)}}
		if _, err := unix.ProcessVMReadv(int(n.pid), local, []unix.RemoteIovec{{Base: at, Len: size}}, 0); err != nil {
			break
		}
		if end := bytes.IndexByte(buffer[got:got+size], 0); end >= 0 {
			return string(buffer[:got+end])
		}
		got += size
	}
	return ""
}

// resolve follows all but the last part of a name, as the caller would.
func (n *notification) resolve(name string) (string, error) {
	dir, base := path.Split(strings.TrimRight(name, "/"))
	if base == "" || base == "." || base == ".." {
		return "", unix.EINVAL
	}
	if !path.IsAbs(dir) {
		workdir, err := os.Readlink(n.proc("cwd"))
		if err != nil {
			return "", err
		}
		dir = workdir + "/" + dir
	}
	fd, err := n.open(dir, unix.O_PATH|unix.O_DIRECTORY, unix.RESOLVE_NO_MAGICLINKS)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	dir, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
	return path.Join(dir, base), err
}

// open looks a name up among the caller's mounts.
func (n *notification) open(name string, flags, resolve uint64) (int, error) {
	root, err := unix.Open(n.proc("root"), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(root)
	return openInRoot(root, name, flags, resolve)
}

// handOver ends an OpCreate with a descriptor of the file. We may be root, so that must be
// an empty, regular file of our own which is a mount point, as the source of a guard is.
func (n *notification) handOver(listener uintptr, call Call) error {
	fd, err := n.open(call.Path, unix.O_PATH, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Statx_t
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &stat)
	if err != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG || stat.Size != 0 || int(stat.Uid) != os.Geteuid() || stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0 {
		return unix.EEXIST
	}
	name := fmt.Sprintf("/proc/self/fd/%d", fd)
	file, err := unix.Open(name, int(call.Flags)&(unix.O_ACCMODE|unix.O_APPEND)|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	_ = unix.Fchmod(file, call.Mode)
	return ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_ADDFD, &addition{id: n.id, flags: unix.SECCOMP_ADDFD_FLAG_SEND, source: uint32(file), fdFlags: call.Flags & unix.O_CLOEXEC})
}

func ioctl[T any](fd, request uintptr, arg *T) error {
	for {
		if _, _, errno := unix.Syscall(unix.SYS_IOCTL, fd, request, uintptr(unsafe.Pointer(arg))); errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}
