package sandbox

import (
	"fmt"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Where a launcher finds its command's cgroup, and a read-only mount of it.
const cgroupFD, cgroupMountFD = linkFD + 1, linkFD + 2

// A template is a mount namespace that holds a plan's finished root. A launcher
// is born with a copy of those mounts, which takes a tenth of the time that
// making them does.
type template struct {
	namespace int
	// pinned keeps the inode numbers of pinned paths from being reused. A lost pin
	// cannot be seen, so one that the host replaces must make for another plan.
	pinned []int
}

// newTemplate leaves the calling thread in other mounts, as spawn does.
func newTemplate(shared Plan) (*template, error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return nil, fmt.Errorf("make a mount namespace: %w", err)
	}
	namespace, err := openMountNamespace()
	if err != nil {
		return nil, err
	}
	t := &template{namespace: namespace}
	if err = buildRoot(shared); err == nil {
		err = t.holdPinned(shared.Guards)
	}
	if err == nil {
		err = applyGuards(shared.Guards)
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func openMountNamespace() (int, error) {
	fd, err := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open a mount namespace: %w", err)
	}
	return fd, nil
}

func (t *template) holdPinned(guards []Guard) error {
	for _, g := range guards {
		if g.Kind != GuardPin {
			continue
		}
		if fd, err := openBeneath(unix.AT_FDCWD, g.Path); err == nil {
			t.pinned = append(t.pinned, fd)
		} else if !isUnreachable(err) {
			return fmt.Errorf("protect %q: %w", g.Path, err)
		}
	}
	return nil
}

// close accepts nil.
func (t *template) close() {
	if t == nil {
		return
	}
	for _, fd := range append(t.pinned, t.namespace) {
		_ = unix.Close(fd)
	}
}

// spawn starts a launcher with those descriptors, and returns a pidfd for it.
func (t *template) spawn(files []uintptr) (*os.File, error) {
	if err := unix.Setns(t.namespace, unix.CLONE_NEWNS); err != nil {
		return nil, fmt.Errorf("enter a sandbox's mounts: %w", err)
	}
	var pidfd int
	_, err := syscall.ForkExec(workspaceProc+"/self/exe", []string{programName, "launcher", revision}, &syscall.ProcAttr{
		Env:   []string{"GOMAXPROCS=1"}, // it starts and ends fewer threads
		Files: files,
		Sys:   &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC, PidFD: &pidfd},
	})
	if err != nil {
		return nil, fmt.Errorf("start a launcher: %w", err)
	}
	copied, err := unix.FcntlInt(uintptr(pidfd), unix.F_DUPFD_CLOEXEC, 0)
	launcher := adopt(pidfd)
	go func() {
		_ = launcher.wait()
		closeAll(launcher.pidfd)
	}()
	if err != nil {
		return nil, fmt.Errorf("start a launcher: %w", err)
	}
	return os.NewFile(uintptr(copied), "pidfd"), nil
}
