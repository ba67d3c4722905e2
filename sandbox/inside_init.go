package sandbox

import (
	"errors"
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
	"opencode-pty-supervisor/seccomp"
)

const initName = "opty-init"

// stashedProc is where, among the host's mounts, a root under construction finds the
// procfs of its commands. Every kernel has this directory, and no plan needs it.
const stashedProc = "/proc/fs"

// A pidSpace is a PID namespace for commands.
type pidSpace struct {
	init process
	// proc is a mount of its procfs.
	proc *os.File
}

// newPIDSpace must run in a view of the host: in a user namespace, mounting procfs needs
// an existing, fully visible procfs.
func newPIDSpace(forker *bare.Forker) (*pidSpace, error) {
	pidfd, context, err := forker.Start(unix.CLONE_NEWPID, initScript(forker))
	if err != nil {
		return nil, fmt.Errorf("start PID 1: %w", err)
	}
	defer unix.Close(context)
	init := adopt(pidfd)
	proc, err := mountFilesystem(context, "proc", plainAttr|unix.MOUNT_ATTR_NOEXEC)
	if errors.Is(err, unix.EPERM) {
		err = fmt.Errorf("%w. %s", err, hintMaskedProc)
	}
	if err != nil {
		init.end()
		return nil, fmt.Errorf("mount /proc: %w", err)
	}
	return &pidSpace{init, os.NewFile(uintptr(proc), "proc")}, nil
}

// initScript is the whole life of PID 1. It is the only process of ours that commands can
// see, so it has nothing to lose and nothing to do. The kernel drops every signal that
// they send it, and reaps their orphans without waking it.
func initScript(forker *bare.Forker) *bare.Script {
	const ignore = 1 // SIG_IGN
	s := forker.NewScript()
	resetSignals(s)
	s.Call(unix.SYS_RT_SIGACTION, uintptr(unix.SIGCHLD), bare.Data(s, [4]uint64{ignore}), 0, sigsetSize)
	setSignalMask(s, 0)
	// A procfs shows the PID namespace of the process that opened it.
	s.Call(unix.SYS_FSOPEN, s.String("proc"), unix.FSOPEN_CLOEXEC).Keep = true
	// Anyone may read a process's mountinfo. Under this empty root it shows none of the host's mounts.
	s.Call(unix.SYS_CHROOT, s.String("/proc/self/fdinfo"))
	confine(s, initName, 0, seccomp.Default.Program())

	s.Begin(bare.After)
	s.Call(unix.SYS_CLOSE_RANGE, 0, math.MaxUint32, unix.CLOSE_RANGE_UNSHARE)
	s.Call(unix.SYS_PPOLL) // for nothing, for ever
	return s
}

// sharedPIDs returns the PID namespace of the plans that share one, whose procfs is in the view.
func (b *builder) sharedPIDs() (*pidSpace, error) {
	if b.shared != nil {
		return b.shared, nil
	}
	pids, err := newPIDSpace(b.forker)
	if err != nil {
		return nil, err
	}
	if err := b.view.add(int(pids.proc.Fd()), stashedProc); err != nil {
		pids.init.end()
		closeAll(pids.proc)
		return nil, fmt.Errorf("mount /proc: %w", err)
	}
	go func() {
		_ = pids.init.wait()
		os.Exit(1) // only the host can have killed it, and no command could start again
	}()
	b.shared = pids
	return pids, nil
}

func (b *builder) warm() (err error) {
	if _, err = b.sharedPIDs(); err == nil && b.unused == nil {
		b.unused, err = b.newUserNamespace()
	}
	return err
}

func (b *builder) takeUserNamespace() (namespace *os.File, err error) {
	if namespace, b.unused = b.unused, nil; namespace == nil {
		return b.newUserNamespace()
	}
	return namespace, nil
}

// newUserNamespace returns a child of the workspace's, with the same user and group.
func (b *builder) newUserNamespace() (*os.File, error) {
	holder, err := startHolder(b.forker, unix.CLONE_NEWUSER)
	if err != nil {
		return nil, fmt.Errorf("make a user namespace: %w", err)
	}
	defer holder.end()
	dir := fmt.Sprintf("/proc/%d/", holder.pid())
	for file, id := range map[string]int{"uid_map": os.Geteuid(), "gid_map": os.Getegid()} {
		if err := os.WriteFile(dir+file, fmt.Appendf(nil, "%d %d 1\n", id, id), 0); err != nil {
			return nil, fmt.Errorf("make a user namespace: %w", err)
		}
	}
	return os.Open(dir + "ns/user")
}
