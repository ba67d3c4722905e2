package sandbox

import (
	"fmt"
	"sync"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
)

// A hostView is a copy of the host's mounts, from which roots are built. The host's
// later mounts reach a copy only if they are shared, which in a container they are not.
// So the workspace's other threads stay in the host's own mount namespace, and a new
// copy is taken from there whenever that has changed.
type hostView struct {
	namespace int
	// hostTable is the host's mountinfo, which is only polled.
	hostTable int
	outdated  bool
	// own are the paths at which the workspace has added a mount of its own.
	own []string
}

func newHostView(forker *bare.Forker) (*hostView, error) {
	table, err := unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("watch the host's mounts: %w", err)
	}
	v := &hostView{namespace: -1, hostTable: table, outdated: true}
	return v, v.update(forker)
}

// enter moves the calling thread into the view.
func (v *hostView) enter() error { return unix.Setns(v.namespace, unix.CLONE_NEWNS) }

// update takes a new copy if the host's mounts have changed. The calling thread must be
// in the view, and is in the new one afterwards.
func (v *hostView) update(forker *bare.Forker) error {
	if v.outdated = hasChanged(v.hostTable) || v.outdated; !v.outdated {
		return nil
	}
	carried := map[string]int{}
	for _, path := range v.own {
		if !isMounted(path) { // its directory has been removed
			continue
		}
		tree, err := cloneSource(path, 0)
		if err != nil {
			return err
		}
		defer unix.Close(tree)
		carried[path] = tree
	}
	namespace, err := enterCopyOfHost(forker)
	if err != nil {
		return fmt.Errorf("copy the host's mounts: %w", err)
	}
	next := hostView{namespace: namespace, hostTable: v.hostTable}
	for path, tree := range carried {
		if err := next.add(tree, path); err != nil && !isMissing(err) {
			_ = unix.Close(namespace)
			return fmt.Errorf("mount %q again: %w", path, err)
		}
	}
	_ = unix.Close(v.namespace)
	*v = next
	return nil
}

// add mounts a tree in the view, and in the views that replace it.
func (v *hostView) add(tree int, path string) error {
	err := attachAt(tree, path)
	if err == nil {
		v.own = append(v.own, path)
	}
	return err
}

// enterCopyOfHost has a short-lived process make the copy. A thread of ours could not
// return to the host's namespace, and the workspace must never need a new thread.
func enterCopyOfHost(forker *bare.Forker) (namespace int, err error) {
	var holder process
	var started sync.WaitGroup
	// The caller is locked to its thread, so this runs on one in the host's namespace.
	started.Go(func() { holder, err = startHolder(forker, unix.CLONE_NEWNS) })
	if started.Wait(); err != nil {
		return -1, err
	}
	defer holder.end()
	if err := holder.enterMounts(); err != nil {
		return -1, err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""); err != nil {
		return -1, err
	}
	return openMountNamespace()
}

// startHolder starts a process that only keeps new namespaces alive, until it is ended.
func startHolder(forker *bare.Forker, namespaces uint64) (process, error) {
	script := bare.NewScript(forker.Address())
	script.Begin(bare.After)
	script.Call(unix.SYS_PPOLL) // for nothing, for ever
	pidfd, _, err := forker.Start(namespaces, script)
	if err != nil {
		return process{}, err
	}
	return adopt(pidfd), nil
}

// hasChanged reports whether a mountinfo file has changed since it was opened, or since
// the last call.
func hasChanged(table int) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(table), Events: unix.POLLPRI}}, 0)
	return n != 0
}
