package network

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

const isolatedVariable = "OPTY_TEST_NETWORK_ISOLATED"

// Keep newNamespace off the main thread, which /proc/self/net follows.
func init() { runtime.LockOSThread() }

// TestMain runs the tests in a network namespace that plays the host, so
// that they can use fixed ports and reach nothing that they did not start.
func TestMain(m *testing.M) {
	if os.Getenv(isolatedVariable) == "" {
		os.Exit(runIsolated())
	}
	if err := raiseLoopback(); err != nil {
		fmt.Fprintln(os.Stderr, "raise loopback:", err)
		os.Exit(1)
	}
	// Fuzzing leaves a signal handler running.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1"))
}

func runIsolated() int {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), isolatedVariable+"=1")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
		Pdeathsig:   unix.SIGKILL,
	}
	if err := cmd.Run(); err != nil {
		fmt.Fprintln(os.Stderr, "tests in new user and network namespaces:", err)
		return 1
	}
	return 0
}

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
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// newNamespace returns the sockets of a fresh network namespace, which a thread holds.
func newNamespace(t testing.TB) SocketFunc {
	calls := make(chan func())
	ready := make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the thread ends with the goroutine
		ready <- errors.Join(unix.Unshare(unix.CLONE_NEWNET), raiseLoopback())
		for call := range calls {
			call()
		}
	}()
	t.Cleanup(func() { close(calls) })
	check(t, <-ready)

	return func(domain, typ int) (file *os.File, err error) {
		done := make(chan struct{})
		calls <- func() {
			defer close(done)
			var fd int
			if fd, err = unix.Socket(domain, typ|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, map[int]int{unix.SOCK_RAW: unix.IPPROTO_TCP}[typ]); err == nil {
				file = os.NewFile(uintptr(fd), "socket")
			}
		}
		<-done
		return file, err
	}
}
