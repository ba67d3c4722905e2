package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"opencode-pty-supervisor/internal/threads"
	"opencode-pty-supervisor/sandbox/internal/bare"

	"golang.org/x/sys/unix"
)

// A builder is the thread of a workspace that carries out orders. It visits
// other mount namespaces, and returns to the host's view after each.
type builder struct {
	forker    *bare.Forker
	view      *hostView
	templates [templateSlots]*template
}

// runWorkspace leaves the main thread to watch the lifeline.
func runWorkspace(supervisor link) error {
	go func() {
		runtime.LockOSThread() // for good
		os.Exit(finish(supervisor, serve(supervisor)))
	}()
	exitOnHangUp()
	return nil
}

// serve takes the supervisor's orders, one at a time.
func serve(supervisor link) error {
	b, err := enterWorkspace()
	if err != nil {
		return err
	}
	threads.Reserve(1) // the end of this process is that of every session
	if err := supervisor.send(report{}); err != nil {
		return err
	}
	for {
		var o order
		var made []*os.File
		files, err := supervisor.receive(&o)
		if err == nil {
			made, err = b.obey(o, files)
		} else if !errors.Is(err, unix.EMFILE) {
			return nil
		}
		closeAll(files...)
		err = supervisor.send(failure(err), made...)
		closeAll(made...)
		if err == nil {
			err = b.view.enter()
		}
		if err != nil {
			return err
		}
	}
}

func enterWorkspace() (*builder, error) {
	if err := unix.Sethostname([]byte(Hostname)); err != nil {
		return nil, fmt.Errorf("set the host name: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("bring up loopback: %w", err)
	}
	if err := emptyBoundingSet(); err != nil {
		return nil, fmt.Errorf("empty the capability bounding set: %w", err)
	}
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return nil, fmt.Errorf("give a thread a root of its own: %w", err)
	}
	unix.Umask(0)
	forker, err := bare.NewForker()
	if err != nil {
		return nil, err
	}
	view, err := newHostView(forker)
	return &builder{forker: forker, view: view}, err
}

// emptyBoundingSet is for launchers to inherit. Their ambient capabilities do not
// depend on it.
func emptyBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (b *builder) obey(o order, files []*os.File) ([]*os.File, error) {
	switch o.Op {
	case opSpawn:
		pidfd, err := b.spawn(o, files[0])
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
		return nil, b.mountOverlays(o.Overlays)
	default:
		return nil, renew(files[0], o.Guards)
	}
}

// spawn keeps the template in a slot that the supervisor chose.
func (b *builder) spawn(o order, link *os.File) (_ *os.File, err error) {
	if err := b.view.update(b.forker); err != nil {
		return nil, err
	}
	files := []uintptr{0, 1, 2, link.Fd()}
	if o.Cgroup != "" {
		dir, err := openSource(o.Cgroup) // now, while the host is in view
		if err != nil {
			return nil, err
		}
		defer unix.Close(dir)
		tree, err := cloneTree(dir, "", readOnlyAttr)
		if err != nil {
			return nil, err
		}
		defer unix.Close(tree)
		files = append(files, uintptr(dir), uintptr(tree))
	}
	slot := &b.templates[o.Slot]
	if len(o.Shared.Mounts) > 0 || *slot == nil {
		(*slot).close()
		if *slot, err = newTemplate(o.Shared); err != nil {
			return nil, err
		}
	}
	return (*slot).spawn(files)
}

// renew applies guards among a launcher's mounts.
func renew(launcher *os.File, guards []Guard) (err error) {
	raw, _ := launcher.SyscallConn()
	_ = raw.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNS) })
	if errors.Is(err, unix.ESRCH) {
		return nil // nothing is left to guard
	}
	if err != nil {
		return fmt.Errorf("enter the session's mounts: %w", err)
	}
	return applyGuards(guards)
}
