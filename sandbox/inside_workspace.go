package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/threads"
	"opencode-pty-supervisor/sandbox/internal/bare"
)

// A builder is the thread of a workspace's process that does what the supervisor asks.
// It visits other mount namespaces, and returns to its view of the host after each.
type builder struct {
	forker *bare.Forker
	view   *hostView
	// hostProc is the host's /proc, for use where that is not mounted.
	hostProc int
	// shared is nil until a plan wants it, or the workspace is warmed.
	shared *pidSpace
	// unused is a user namespace that no launcher has had, or nil.
	unused    *os.File
	templates [templateSlots]*template
	vanisher  vanisher
}

// serve takes the supervisor's messages, one at a time.
func serve(supervisor connection) error {
	openFiles := inheritedOpenFiles()
	b, err := enterWorkspace()
	if err != nil {
		return err
	}
	threads.Reserve(1) // the end of this process is that of every session
	if err := supervisor.send(reply{Memory: b.forker.Address(), OpenFiles: openFiles}); err != nil {
		return err
	}
	for {
		var m message
		var r reply
		var made []*os.File
		files, err := supervisor.receive(&m)
		if err == nil {
			r, made, err = b.obey(m, files)
		} else if !errors.Is(err, unix.EMFILE) {
			return nil
		}
		if closeAll(files...); err == nil {
			err = supervisor.send(r, made...)
		} else {
			err = supervisor.send(failure(err))
		}
		if closeAll(made...); err == nil {
			err = b.view.enter()
		}
		if err != nil {
			return err
		}
	}
}

// inheritedOpenFiles returns the limit from before Go raised it at start-up. Exec is the
// one call that puts it back, and it does so even when it fails.
func inheritedOpenFiles() (inherited unix.Rlimit) {
	_ = unix.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &inherited)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: inherited.Max, Max: inherited.Max})
	return inherited
}

func enterWorkspace() (b *builder, err error) {
	signal.Ignore(unix.SIGCHLD) // so that the kernel reaps our children
	if err := unix.Sethostname([]byte(Hostname)); err != nil {
		return nil, fmt.Errorf("set the host name: %w", err)
	}
	if err := raiseLoopback(); err != nil {
		return nil, fmt.Errorf("bring up loopback: %w", err)
	}
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return nil, fmt.Errorf("give a thread a root of its own: %w", err)
	}
	unix.Umask(0)
	b = &builder{}
	if b.hostProc, err = openSource("/proc"); err != nil {
		return nil, err
	}
	if b.forker, err = bare.NewForker(); err != nil {
		return nil, err
	}
	b.view, err = newHostView(b.forker)
	return b, err
}

// obey returns the descriptors that it made even with an error, to be closed.
func (b *builder) obey(m message, files []*os.File) (reply, []*os.File, error) {
	switch m.Op {
	case opSocket:
		protocol := 0
		if m.Type == unix.SOCK_RAW && (m.Domain == unix.AF_INET || m.Domain == unix.AF_INET6) {
			protocol = unix.IPPROTO_TCP
		}
		fd, err := unix.Socket(m.Domain, m.Type|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, protocol)
		return reply{}, []*os.File{os.NewFile(uintptr(fd), "socket")}, os.NewSyscallError("make a socket", err)
	case opOverlay:
		return reply{}, nil, b.mountOverlays(m.Overlays)
	case opWarm:
		return reply{}, nil, b.warm()
	case opTrust:
		namespace, err := b.takeUserNamespace()
		return reply{}, []*os.File{namespace}, err
	case opSpawn:
		return b.spawn(m, files[0], files[1])
	case opMove:
		return reply{}, nil, move(process{files[0]}, m.From, m.To)
	default:
		return reply{}, nil, b.reguard(m, process{files[0]}, files[1])
	}
}

func (b *builder) guarderAt(site int) guarder { return guarder{b.hostProc, site, b.view, &b.vanisher} }

// reguard applies guards among a launcher's mounts.
func (b *builder) reguard(m message, launcher process, pinSite *os.File) error {
	err := launcher.enterMounts()
	if errors.Is(err, unix.ESRCH) {
		return nil // the launcher has been killed, and its sandbox is being ended
	}
	if err != nil {
		return fmt.Errorf("enter the session's mounts: %w", err)
	}
	guarder := b.guarderAt(int(pinSite.Fd()))
	if m.Op == opMend {
		return guarder.mend(m.Plan)
	}
	if err := guarder.apply(m.Plan.Guards); err != nil {
		return err
	}
	if i := slices.IndexFunc(m.Plan.Mounts, Mount.isLost); i >= 0 {
		return fmt.Errorf("%q is no longer mounted in the sandbox: a directory that led to it there was removed or renamed", m.Plan.Mounts[i].Path)
	}
	return nil
}
