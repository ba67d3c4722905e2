package sandbox

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// Where a launcher finds its command's cgroup, and a read-only mount of it.
const cgroupFD, cgroupMountFD = linkFD + 1, linkFD + 2

// A template is a thread of the workspace that lives in a plan's finished root.
// A launcher is born from it with a copy of those mounts, which takes a tenth of
// the time that making them does.
type template chan func()

func newTemplate(shared Plan) (template, error) {
	t := make(template)
	go func() {
		runtime.LockOSThread() // for good, so that its mounts end with it
		for job := range t {
			job()
		}
	}()
	err := t.do(func() error {
		if err := unix.Unshare(unix.CLONE_FS | unix.CLONE_NEWNS); err != nil {
			return fmt.Errorf("make a mount namespace: %w", err)
		}
		unix.Umask(0)
		return errors.Join(buildRoot(shared), emptyBoundingSet())
	})
	if err != nil {
		close(t)
		return nil, err
	}
	return t, nil
}

func (t template) do(job func() error) error {
	result := make(chan error)
	t <- func() { result <- job() }
	return <-result
}

// emptyBoundingSet is for launchers to inherit. Their ambient capabilities do not
// depend on it.
func emptyBoundingSet() error {
	for capability := uintptr(0); ; capability++ {
		if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); errors.Is(err, unix.EINVAL) {
			return nil
		} else if err != nil {
			return fmt.Errorf("empty the capability bounding set: %w", err)
		}
	}
}

// spawn starts a launcher, and returns a pidfd for it.
func (t template) spawn(link *os.File, cgroup string) (*os.File, error) {
	files := []uintptr{0, 1, 2, link.Fd()}
	if cgroup != "" {
		dir, err := openSource(cgroup) // here, where the host is in view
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
	var pidfd int
	err := t.do(func() error {
		_, err := syscall.ForkExec("/proc/self/exe", []string{programName, "launcher", revision}, &syscall.ProcAttr{
			Env:   []string{"GOMAXPROCS=1"}, // it starts and ends fewer threads
			Files: files,
			Sys:   &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC, PidFD: &pidfd},
		})
		return err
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
