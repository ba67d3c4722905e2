package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A workspace's main thread must never be one that enters other mounts, since
// /proc describes the process by that thread.
func init() {
	if len(os.Args) == 3 && os.Args[0] == programName && os.Args[1] == "workspace" {
		runtime.LockOSThread()
	}
}

// Main is the launcher program. It returns the exit status.
func Main() int {
	if len(os.Args) != 3 || os.Args[2] != revision || os.Getpid() != 1 {
		fmt.Fprintln(os.Stderr, programName+" is started by the opencode-pty-supervisor of its own build; use `opty run`")
		return 2
	}
	// Nothing that was inherited by accident may reach a command.
	_ = unix.CloseRange(linkFD, ^uint(0), unix.CLOSE_RANGE_CLOEXEC)
	supervisor := linkOn(os.NewFile(linkFD, "link"))
	run, name := runLauncher, "opty-launcher\x00"
	if os.Args[1] == "workspace" {
		run, name = runWorkspace, "opty-workspace\x00"
	}
	_ = unix.Prctl(unix.PR_SET_NAME, uintptr(unsafe.Pointer(unsafe.StringData(name))), 0, 0, 0)
	if err := run(supervisor); err != nil {
		_ = supervisor.send(failure(err))
		return 1
	}
	return 0
}

// runWorkspace serves the supervisor's orders, one at a time.
func runWorkspace(supervisor link) error {
	if err := enterWorkspace(); err != nil {
		return err
	}
	go exitOnHangUp()
	if err := supervisor.send(report{}); err != nil {
		return err
	}
	for templates := new([templateSlots]template); ; {
		var o order
		var made []*os.File
		files, err := supervisor.receive(&o)
		if err == nil {
			made, err = obey(o, files, templates)
		} else if !errors.Is(err, unix.EMFILE) {
			return nil
		}
		closeAll(files...)
		err = supervisor.send(failure(err), made...)
		closeAll(made...)
		if err != nil {
			return err
		}
	}
}

func enterWorkspace() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return fmt.Errorf("detach from the host's mounts: %w", err)
	}
	if err := unix.Sethostname([]byte(Hostname)); err != nil {
		return fmt.Errorf("set the host name: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return fmt.Errorf("bring up loopback: %w", err)
	}
	return nil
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
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK)
	if err := unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request); err != nil {
		return err
	}
	// With only 127.0.0.1 and ::1, glibc's AI_ADDRCONFIG concludes that there is no
	// IPv4 or IPv6, and hides their addresses from lookups.
	addIPv6Address()
	if request, err = unix.NewIfreq("lo:1"); err != nil {
		return err
	}
	_ = request.SetInet4Addr([]byte{127, 0, 0, 2})
	return unix.IoctlIfreq(fd, unix.SIOCSIFADDR, request)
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
	}{[16]byte{0: 0xfd, 15: 1}, 128, 1}
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request)))
}

// exitOnHangUp watches the lifeline even while an order is stuck.
func exitOnHangUp() {
	for {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: linkFD, Events: unix.POLLRDHUP}}, -1); n > 0 {
			os.Exit(0)
		}
	}
}

func obey(o order, files []*os.File, templates *[templateSlots]template) ([]*os.File, error) {
	switch o.Op {
	case opSpawn:
		pidfd, err := spawnLauncher(templates, o, files[0])
		if err != nil {
			return nil, err
		}
		return []*os.File{pidfd}, nil
	case opSocket:
		fd, err := unix.Socket(o.Domain, o.Type|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
		if err != nil {
			return nil, fmt.Errorf("make a socket: %w", err)
		}
		return []*os.File{os.NewFile(uintptr(fd), "socket")}, nil
	case opOverlay:
		return nil, mountOverlays(o.Overlays)
	default:
		return nil, renew(files[0], o.Guards)
	}
}

// spawnLauncher keeps the template in a slot that the supervisor chose.
func spawnLauncher(templates *[templateSlots]template, o order, link *os.File) (*os.File, error) {
	slot := &templates[o.Slot]
	if len(o.Shared.Mounts) > 0 || *slot == nil {
		if *slot != nil {
			close(*slot)
		}
		var err error
		if *slot, err = newTemplate(o.Shared); err != nil {
			return nil, err
		}
	}
	return slot.spawn(link, o.Cgroup)
}

func mountOverlays(overlays []Overlay) error {
	errs := make([]error, len(overlays))
	var all sync.WaitGroup
	for i, o := range overlays {
		all.Go(func() { errs[i] = mountOverlay(o) })
	}
	all.Wait()
	return errors.Join(errs...)
}

func mountOverlay(o Overlay) error {
	if isMounted(o.Merged()) { // a second mount would break the first
		return nil
	}
	options := "userxattr"
	for _, layer := range []struct{ option, path string }{{"lowerdir", o.Lower}, {"upperdir", o.Dir + "/upper"}, {"workdir", o.Dir + "/work"}} {
		if layer.path != o.Lower {
			if err := os.MkdirAll(layer.path, 0o700); err != nil {
				return err
			}
		}
		// By descriptor, since the options cannot hold every character of a path.
		fd, err := openSource(layer.path)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		options += fmt.Sprintf(",%s=/proc/self/fd/%d", layer.option, fd)
	}
	if err := os.MkdirAll(o.Merged(), 0o700); err != nil {
		return err
	}
	if err := unix.Mount("overlay", o.Merged(), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount an overlay: %w", err)
	}
	return nil
}

// renew applies guards among a launcher's mounts, from a thread that no session
// can see and that ends with the job.
func renew(launcher *os.File, guards []Guard) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- func() error {
			if err := unix.Unshare(unix.CLONE_FS); err != nil {
				return err
			}
			raw, _ := launcher.SyscallConn()
			var err error
			_ = raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNS) })
			if errors.Is(err, unix.ESRCH) {
				return nil // nothing is left to guard
			}
			if err != nil {
				return fmt.Errorf("enter the session's mounts: %w", err)
			}
			return applyGuards(guards)
		}()
	}()
	return <-result
}
