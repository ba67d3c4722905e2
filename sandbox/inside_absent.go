package sandbox

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// doomedFile exists only while its interface has IPv4, which needs an MTU of 68.
	doomedFile        = "/proc/sys/net/ipv4/conf/lo/tag"
	withIP, withoutIP = 100, 60
)

// A vanisher makes a mounted name look missing. The only non-directory for which the kernel
// answers every call with ENOENT, lstat included, is a sysctl that has been unregistered. So
// it mounts a sysctl of an unused network namespace, and then has the kernel unregister that.
type vanisher struct {
	// own and scratch are network namespaces, and socket is in the second. All are nil until needed.
	own, scratch, socket *os.File
}

func (v *vanisher) vanish(name string, h *holder) error {
	if v.socket == nil {
		if err := v.prepare(h.hostProc); err != nil {
			return fmt.Errorf("make a network namespace: %w", err)
		}
	}
	if err := cmp.Or(v.setMTU(withIP), unix.Setns(int(v.scratch.Fd()), unix.CLONE_NEWNET)); err != nil {
		return cmp.Or(v.leave(), err)
	}
	tree, _, err := h.fetch(doomedFile, plainAttr)
	defer unix.Close(tree)
	if err = cmp.Or(v.leave(), err); err == nil {
		err = attachOn(tree, name)
	}
	return cmp.Or(v.setMTU(withoutIP), err)
}

func (v *vanisher) prepare(hostProc int) (err error) {
	current := func() (*os.File, error) {
		fd, err := unix.Openat(hostProc, "thread-self/ns/net", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return os.NewFile(uintptr(fd), "net"), err
	}
	if v.own, err = current(); err != nil {
		return err
	}
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	if v.scratch, err = current(); err == nil {
		var fd int
		fd, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
		v.socket = os.NewFile(uintptr(fd), "socket")
	}
	return cmp.Or(v.leave(), err)
}

func (v *vanisher) leave() error { return unix.Setns(int(v.own.Fd()), unix.CLONE_NEWNET) }

func (v *vanisher) setMTU(mtu uint32) error {
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint32(mtu)
	return unix.IoctlIfreq(int(v.socket.Fd()), unix.SIOCSIFMTU, request)
}
