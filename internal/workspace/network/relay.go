package network

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// drainTimeout is how long the last words of a failed peer wait for a reader.
const drainTimeout = 5 * time.Second

// A stream is a *net.TCPConn, or a *tls.Conn over one.
type stream interface {
	net.Conn
	CloseWrite() error
}

// relay copies both ways until both have ended or ctx has, and closes a and b.
// An end of input is passed on as one, and a failure as a reset, so that
// a truncated transfer does not look complete.
func relay(ctx context.Context, a, b stream) {
	stopPacing(transport(a))
	stopPacing(transport(b))
	abort := func() {
		reset(a)
		reset(b)
	}
	defer context.AfterFunc(ctx, abort)()

	var failed atomic.Bool
	pump := func(dst, src stream) {
		if err := copyStream(dst, src); err != nil {
			// A server may answer and hang up in the middle of an upload.
			// Let the other direction deliver what has arrived, and no more.
			failed.Store(true)
			_ = transport(dst).CloseRead()
			_ = src.SetWriteDeadline(time.Now().Add(drainTimeout))
		}
		if !failed.Load() {
			_ = dst.CloseWrite()
		}
	}
	var other sync.WaitGroup
	other.Go(func() { pump(a, b) })
	pump(b, a)
	other.Wait()

	if failed.Load() {
		abort()
	}
	closeAll([]stream{a, b})
}

// stopPacing chooses the simplest congestion control for a connection on loopback, which has no
// congestion. A host's default may be BBR, which sets a timer for each packet.
func stopPacing(conn *net.TCPConn) {
	if raw, err := conn.SyscallConn(); err == nil && conn.LocalAddr().(*net.TCPAddr).IP.IsLoopback() {
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno") })
	}
}

// copyStream splices one burst at a time. A single io.Copy would hold a 1 MiB
// pipe even while idle, and 32 connections would use up pipe-user-pages-soft,
// after which the kernel shrinks every new pipe of this user.
func copyStream(dst, src stream) error {
	tcp, ok := src.(*net.TCPConn)
	if _, plain := dst.(*net.TCPConn); !ok || !plain {
		_, err := io.Copy(dst, src)
		return err
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	for {
		n, err := awaitInput(raw)
		if n == 0 || err != nil {
			return err
		}
		if _, err := io.CopyN(dst, tcp, int64(n)); err != nil {
			return err
		}
	}
}

// awaitInput returns how many bytes can be read, once there are any, or 0 at the end.
func awaitInput(raw syscall.RawConn) (n int, err error) {
	waitErr := raw.Read(func(fd uintptr) (done bool) {
		var peek [1]byte
		if n, _, err = unix.Recvfrom(int(fd), peek[:], unix.MSG_PEEK); n > 0 {
			queued, _ := unix.IoctlGetUint32(int(fd), unix.SIOCINQ)
			n = max(n, int(queued))
		}
		return !errors.Is(err, unix.EAGAIN)
	})
	return n, errors.Join(waitErr, err)
}

func reset(s stream) {
	conn := transport(s)
	_ = conn.SetLinger(0)
	_ = conn.Close()
}

func transport(s stream) *net.TCPConn {
	if secure, ok := s.(*tls.Conn); ok {
		return secure.NetConn().(*net.TCPConn)
	}
	return s.(*net.TCPConn)
}
