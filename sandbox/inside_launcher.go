package sandbox

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/threads"
	"opencode-pty-supervisor/seccomp"
)

const shortCommand = 5 * time.Millisecond

// runLauncher is the life of a session's PID 1.
func runLauncher(supervisor link) error {
	var s setup
	if _, err := supervisor.receive(&s); err != nil {
		return err
	}
	filter := seccomp.Default
	if s.Own.Nested {
		filter = seccomp.Nested
	}

	// Ahead of the request: everything that does not depend on the command.
	if err := finishRoot(s.Own, s.HasCgroup); err != nil {
		return err
	}
	mounts, err := watchMounts(s.Mounted)
	if err != nil {
		return err
	}
	streams, err := openStreams()
	if err != nil {
		return err
	}
	child, err := forkChild(s.HasCgroup, filter)
	if err != nil {
		return err
	}
	if err := confineSelf(filter); err != nil {
		return err
	}
	threads.Reserve(2) // for reap and obey: once the command runs, this process must not fail
	if err := streams.handOver(supervisor); err != nil {
		return err
	}

	// The request.
	var command Command
	if _, err := supervisor.receive(&command); err != nil {
		return err
	}
	if err := mounts.verify(); err != nil {
		return err
	}
	if err := child.exec(command, streams); err != nil {
		return err
	}
	if err := supervisor.send(report{}); err != nil {
		return err
	}
	streams.release(command)
	_, _ = unix.Close(child.wake), unix.Close(child.done)

	// A second thread is slow to wake, and a short command is over without it.
	listen := sync.OnceFunc(func() { go child.obey(supervisor) })
	if !child.endsWithin(shortCommand) {
		listen()
	}
	reap(supervisor, child.pid, listen)
	exitOnHangUp()
	return nil
}

// confineSelf leaves PID 1 with nothing that the command lacks, and out of its
// reach.
func confineSelf(filter seccomp.Profile) error {
	_, _, errno := syscall.AllThreadsSyscall(unix.SYS_CAPSET, uintptr(unsafe.Pointer(&capHeader)), uintptr(unsafe.Pointer(&noCaps)), 0)
	if errno != 0 {
		return fmt.Errorf("drop capabilities: %w", errno)
	}
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return fmt.Errorf("forbid tracing: %w", err)
	}
	// The kernel shields PID 1 only from signals that it has no handler for.
	resetSignals()
	return filter.Load()
}

// reap waits for every process in the namespace. It reports when the command
// has ended, and again when the last leftover has, if there were any.
func reap(supervisor link, command int, beforeLeftovers func()) {
	var outcome Outcome
	for pid := 0; pid != command; {
		pid, outcome.Status = waitAny(0)
	}
	if hasLiveChildren() {
		beforeLeftovers()
		outcome.Leftovers = max(countProcesses()-1, 1)
		_ = supervisor.send(report{Outcome: outcome})
		for pid := 0; pid >= 0; {
			pid, _ = waitAny(0)
		}
	}
	var usage unix.Rusage
	_ = unix.Getrusage(unix.RUSAGE_CHILDREN, &usage)
	outcome.CPU = time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	_ = supervisor.send(report{Outcome: outcome})
}

// waitAny returns -1 when no child is left.
func waitAny(flags int) (pid int, status unix.WaitStatus) {
	for {
		pid, err := unix.Wait4(-1, &status, flags|unix.WALL, nil)
		if !errors.Is(err, unix.EINTR) {
			return pid, status
		}
	}
}

func hasLiveChildren() bool {
	for {
		if pid, _ := waitAny(unix.WNOHANG); pid <= 0 {
			return pid == 0
		}
	}
}

func countProcesses() (n int) {
	proc, err := os.Open("/proc")
	if err != nil {
		return 0
	}
	defer proc.Close()
	names, _ := proc.Readdirnames(-1)
	for _, name := range names {
		if _, err := strconv.Atoi(name); err == nil {
			n++
		}
	}
	return n
}

func (c *child) endsWithin(d time.Duration) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(c.pidfd), Events: unix.POLLIN}}, int(d.Milliseconds()))
	return n > 0
}

// obey carries out orders for as long as the supervisor is there. The kernel ends
// the namespace with its PID 1.
func (c *child) obey(supervisor link) {
	for {
		var o order
		if _, err := supervisor.receive(&o); err != nil {
			os.Exit(0)
		}
		c.signal(o)
	}
}

// signal acts only within this PID namespace, where -1 is all of the session.
func (c *child) signal(o order) {
	switch o.Op {
	case opTerminate:
		_ = unix.Kill(-1, unix.SIGTERM)
		_ = unix.Kill(-1, unix.SIGCONT)
	case opKill:
		_ = unix.Kill(-1, unix.SIGKILL)
	default:
		switch o.Signal {
		case unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGSTOP, unix.SIGCONT:
			_ = unix.Kill(-c.pid, o.Signal)
		default:
			_ = unix.PidfdSendSignal(c.pidfd, o.Signal, nil, 0)
		}
	}
}
