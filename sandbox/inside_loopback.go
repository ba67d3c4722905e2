package sandbox

import (
	"encoding/binary"
	"unsafe"

	"golang.org/x/sys/unix"
)

func raiseLoopback() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		return err
	}
	enlargePackets()
	// With only 127.0.0.1 and ::1, glibc's AI_ADDRCONFIG concludes that there is no
	// IPv4 or IPv6, and hides their addresses from lookups.
	addIPv6Address()
	if request, err = unix.NewIfreq("lo:1"); err != nil {
		return err
	}
	_ = request.SetInet4Addr([]byte{127, 0, 0, 2})
	return unix.IoctlIfreq(fd, unix.SIOCSIFADDR, request)
}

// loopbackIndex is the same in every network namespace.
const loopbackIndex = 1

// enlargePackets lets TCP pass 512 KiB at a time through loopback, and not 64 KiB, so that the
// supervisor's relay is woken less often. Kernels before 6.3 ignore the attribute.
func enlargePackets() {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_ROUTE)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	const attrSize, largest = unix.SizeofRtAttr + 4, 8 * 65535
	request, _ := binary.Append(nil, binary.NativeEndian, struct {
		Header unix.NlMsghdr
		Link   unix.IfInfomsg
		Attr   unix.RtAttr
		Size   uint32
	}{
		unix.NlMsghdr{Len: unix.SizeofNlMsghdr + unix.SizeofIfInfomsg + attrSize, Type: unix.RTM_SETLINK, Flags: unix.NLM_F_REQUEST},
		unix.IfInfomsg{Index: loopbackIndex},
		unix.RtAttr{Len: attrSize, Type: unix.IFLA_GSO_IPV4_MAX_SIZE},
		largest,
	})
	_, _ = unix.Write(fd, request)
}

// addIPv6Address gives loopback fd00::1, if the kernel has IPv6.
func addIPv6Address() {
	fd, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	request := struct { // struct in6_ifreq
		address            [16]byte
		prefix, ifaceIndex uint32
	}{[16]byte{0: 0xfd, 15: 1}, 128, loopbackIndex}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request)))
}
