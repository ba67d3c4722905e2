package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// A template is a mount namespace that holds a plan's finished root. A launcher
// gets a copy of those mounts, which takes a tenth of the time that making them does.
type template struct {
	plan Plan
	// own is the part of the plan that each launcher adds to its copy.
	own       Plan
	namespace int
	// mountTable changes only if the host removes or replaces one of the mount points.
	mountTable int
	damaged    bool
}

// newTemplate starts from the view of the host, and leaves the calling thread in the
// template. It uses the shared procfs, unless ownProc is set.
func (b *builder) newTemplate(plan Plan, ownProc *os.File) (_ *template, err error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return nil, fmt.Errorf("make a mount namespace: %w", err)
	}
	shared, own := plan.split()
	t := &template{plan: plan, own: own, mountTable: -1}
	if t.namespace, err = openMountNamespace(); err != nil {
		return nil, err
	}
	if ownProc != nil {
		err = attachAt(int(ownProc.Fd()), stashedProc)
	}
	if err == nil {
		err = buildRoot(shared)
	}
	if err == nil {
		err = b.guardTemplate(shared.Guards)
	}
	if err == nil {
		t.mountTable, err = b.openMountTable()
	}
	if err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (b *builder) guardTemplate(guards []Guard) error {
	site, err := openBeneath(unix.AT_FDCWD, pinSite)
	if err != nil {
		return err
	}
	defer unix.Close(site)
	return b.guarderAt(site).apply(guards)
}

func (t *template) isDamaged() bool {
	t.damaged = t.damaged || hasChanged(t.mountTable)
	return t.damaged
}

// enterCopy moves the calling thread into a new mount namespace that has the template's mounts.
func (t *template) enterCopy() error {
	if err := unix.Setns(t.namespace, unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("enter a sandbox's mounts: %w", err)
	}
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("make a mount namespace: %w", err)
	}
	return nil
}

// close accepts nil.
func (t *template) close() {
	if t != nil {
		_, _ = unix.Close(t.namespace), unix.Close(t.mountTable)
	}
}

// openMountNamespace needs the host's /proc in view.
func openMountNamespace() (int, error) {
	fd, err := unix.Open("/proc/thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open a mount namespace: %w", err)
	}
	return fd, nil
}

// openMountTable returns the mountinfo of the namespace that the calling thread is in.
func (b *builder) openMountTable() (int, error) {
	fd, err := unix.Openat(b.hostProc, "thread-self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("watch the sandbox's mounts: %w", err)
	}
	return fd, nil
}
