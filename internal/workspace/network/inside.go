package network

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

// A SocketFunc creates a non-blocking, close-on-exec socket in the workspace's
// network namespace. The caller closes it. A raw one is for TCP.
type SocketFunc func(domain, typ int) (*os.File, error)

// listen opens a TCP listener with the given SOL_SOCKET options switched on.
func (socket SocketFunc) listen(addr netip.AddrPort, options ...int) (net.Listener, error) {
	file, err := socket.open(addr, unix.SOCK_STREAM, func(fd int, sa unix.Sockaddr) error {
		for _, option := range options {
			if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, option, 1); err != nil {
				return os.NewSyscallError("setsockopt", err)
			}
		}
		if err := bind(fd, sa); err != nil {
			return err
		}
		return os.NewSyscallError("listen", unix.Listen(fd, unix.SOMAXCONN))
	})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FileListener(file)
}

func (socket SocketFunc) listenUDP(addr netip.AddrPort) (net.PacketConn, error) {
	file, err := socket.open(addr, unix.SOCK_DGRAM, bind)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return net.FilePacketConn(file)
}

func (socket SocketFunc) dial(ctx context.Context, addr netip.AddrPort) (*net.TCPConn, error) {
	file, err := socket.open(addr, unix.SOCK_STREAM, startConnect)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	tcp := conn.(*net.TCPConn)

	defer context.AfterFunc(ctx, func() { _ = tcp.Close() })()
	if err := awaitConnect(tcp); err != nil {
		_ = tcp.Close()
		return nil, err
	}
	// With no listener, a port in the ephemeral range can connect to itself.
	if tcp.LocalAddr().(*net.TCPAddr).AddrPort() == addr {
		reset(tcp)
		return nil, unix.ECONNREFUSED
	}
	return tcp, nil
}

func (socket SocketFunc) open(addr netip.AddrPort, typ int, setup func(fd int, sa unix.Sockaddr) error) (*os.File, error) {
	domain, sa := sockaddr(addr)
	file, err := socket(domain, typ)
	if err != nil {
		return nil, err
	}
	raw, err := file.SyscallConn()
	if err == nil {
		var setupErr error
		err = raw.Control(func(fd uintptr) { setupErr = setup(int(fd), sa) })
		err = errors.Join(err, setupErr)
	}
	if err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}

func sockaddr(addr netip.AddrPort) (domain int, sa unix.Sockaddr) {
	if addr.Addr().Is4() {
		return unix.AF_INET, &unix.SockaddrInet4{Addr: addr.Addr().As4(), Port: int(addr.Port())}
	}
	return unix.AF_INET6, &unix.SockaddrInet6{Addr: addr.Addr().As16(), Port: int(addr.Port())}
}

func bind(fd int, sa unix.Sockaddr) error {
	return os.NewSyscallError("bind", unix.Bind(fd, sa))
}

func startConnect(fd int, sa unix.Sockaddr) error {
	if err := unix.Connect(fd, sa); !errors.Is(err, unix.EINPROGRESS) {
		return os.NewSyscallError("connect", err)
	}
	return nil
}

func awaitConnect(conn *net.TCPConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var connectErr error
	err = raw.Write(func(fd uintptr) (done bool) {
		var errno int
		if errno, connectErr = unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ERROR); errno != 0 {
			connectErr = unix.Errno(errno)
		}
		_, peerErr := unix.Getpeername(int(fd))
		return connectErr != nil || peerErr == nil
	})
	return errors.Join(err, os.NewSyscallError("connect", connectErr))
}
