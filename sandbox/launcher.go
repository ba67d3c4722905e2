package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
)

// ErrStale is wrapped by errors which mean that no command was started, and
// that a launcher built afresh may well succeed.
var ErrStale = errors.New("the sandbox cannot be used")

var errKilled = errors.New("the sandbox was killed from outside, and the command with it")

// A Launcher is a finished set of mounts, and a small process among them that waits to run one
// command. That process is the command's parent, but is outside the command's PID
// namespace and cgroup. So neither a command nor a limit can keep it from reporting.
type Launcher struct {
	workspace *Workspace
	plan      Plan
	// control carries the request and signals to the process, and its reports back.
	control *os.File
	// listener is nil unless the plan intercepts calls.
	listener *os.File
	launcherFiles
	noTerminal string
	members    members

	// guarding is held while guards are applied. Renewed are those that stand for the plan's, by path.
	guarding sync.Mutex
	renewed  map[string]Guard

	// These belong to whoever calls Start and Wait.
	onStop  func(unix.Signal)
	exited  bool
	outcome Outcome

	// populated is set from Start until the last of the command's processes is gone.
	populated atomic.Bool
	killing   atomic.Bool

	// open is held for reading while the descriptors are in use.
	open   sync.RWMutex
	closed bool
}

// NewLauncher builds a sandbox whose command will be born in the cgroup at
// cgroupDir, unless that is empty.
func (w *Workspace) NewLauncher(plan Plan, cgroupDir string) (*Launcher, error) {
	userNamespace, err := w.trusted.join(plan.Trust, func() (*os.File, error) { return w.callForFile(message{Op: opTrust}) })
	if err != nil {
		return nil, err
	}
	l := &Launcher{workspace: w, plan: plan, renewed: map[string]Guard{}}
	if err := l.build(userNamespace, cgroupDir); err != nil {
		l.Close()
		return nil, err
	}
	return l, nil
}

func (l *Launcher) build(userNamespace *os.File, cgroupDir string) error {
	ours, theirs, err := socketPair()
	if err != nil {
		return explain(err)
	}
	l.control = ours
	spawned, files, err := l.workspace.spawn(l.plan, cgroupDir, theirs, userNamespace)
	if closeAll(theirs); err != nil {
		return err
	}
	for i, file := range files {
		*l.fields()[i] = file
	}
	l.noTerminal = spawned.NoTerminal
	l.members = members{namespace: spawned.Namespace, mountTable: l.mountTable, cgroupDir: cgroupDir, proc: l.proc, census: &census{}}
	if l.plan.SharedPIDs {
		closeAll(l.init) // it is the workspace's
		l.init, l.members.census = nil, l.workspace.census
	}

	_ = l.control.SetReadDeadline(time.Now().Add(answerTimeout))
	ready, err := bare.ReadReport(l.control)
	if err != nil {
		return explain(fmt.Errorf("%w: its launcher did not start (%w)", ErrStale, err))
	}
	if err := ready.Err(); err != nil {
		return explain(fmt.Errorf("confine the launcher: %w", err))
	}
	if l.plan.Intercept {
		return l.receiveListener()
	}
	return nil
}

// Wait blocks until the command's main process has ended. If the outcome has
// leftovers, a second call blocks until the last of them has ended too.
// After an error, only Close is of use.
func (l *Launcher) Wait(ctx context.Context) (_ Outcome, err error) {
	if l.exited {
		_, err = l.awaitMembers(ctx, true)
	} else if err = l.awaitExit(ctx); err == nil {
		l.outcome.Leftovers, err = l.awaitMembers(ctx, false)
	}
	if err != nil {
		return Outcome{}, err
	}
	return l.outcome, nil
}

func (l *Launcher) awaitExit(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() { _ = l.control.SetReadDeadline(time.Now()) })()
	for {
		report, err := bare.ReadReport(l.control)
		switch status := report.Status; {
		case err != nil:
			return cmp.Or(context.Cause(ctx), errKilled)
		case status.Exited() || status.Signaled():
			l.exited, l.outcome = true, Outcome{Status: status, CPU: report.CPU()}
			return nil
		case l.onStop != nil && status.Stopped():
			l.onStop(status.StopSignal())
		case l.onStop != nil:
			l.onStop(0)
		}
	}
}

// awaitMembers returns how many processes the sandbox has, as soon as that is certain,
// or with untilNone once it has none. It polls, since orphans are not our children, and
// nothing announces the end of the last one on a host without cgroups.
func (l *Launcher) awaitMembers(ctx context.Context, untilNone bool) (int, error) {
	const firstPause, longestPause = 200 * time.Microsecond, 20 * time.Millisecond
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		var signal unix.Signal
		if l.killing.Load() {
			signal = unix.SIGKILL
		}
		pids, certain := l.scan(signal)
		if certain && len(pids) == 0 {
			l.populated.Store(false)
			return 0, nil
		}
		if len(pids) > 0 && !untilNone {
			return len(pids), nil
		}
		select {
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// whileOpen keeps Close from releasing the descriptors. Once it has, the number of the
// mount namespace may belong to another sandbox.
func (l *Launcher) whileOpen(work func()) {
	l.open.RLock()
	defer l.open.RUnlock()
	if !l.closed {
		work()
	}
}

func (l *Launcher) scan(signal unix.Signal) (pids []int, certain bool) {
	certain = true
	l.whileOpen(func() { pids, certain = l.members.scan(signal) })
	return pids, certain
}

// Signal signals the command. As from a terminal, the signals for interrupting,
// quitting, hanging up, stopping and continuing reach its whole process group.
func (l *Launcher) Signal(signal unix.Signal) {
	switch signal {
	case unix.SIGINT, unix.SIGQUIT, unix.SIGHUP, unix.SIGTSTP, unix.SIGSTOP, unix.SIGCONT:
		l.order(bare.SignalOrder(signal, true))
	default:
		l.order(bare.SignalOrder(signal, false))
	}
}

// order needs no answer: a launcher that is gone shows in Wait.
func (l *Launcher) order(message []byte) {
	if l.populated.Load() {
		_ = l.control.SetWriteDeadline(time.Now().Add(time.Second))
		_, _ = l.control.Write(message)
	}
}

// Terminate sends SIGTERM and SIGCONT to every process in the sandbox.
func (l *Launcher) Terminate() {
	l.whileOpen(func() { l.members.signalOnce(unix.SIGTERM, unix.SIGCONT) })
}

// Kill sends SIGKILL to every process in the sandbox. From then on, Wait does the same
// to any that was being born at that moment.
func (l *Launcher) Kill() {
	l.killing.Store(true)
	l.order(bare.SignalOrder(unix.SIGKILL, true))
	l.scan(unix.SIGKILL)
}

// Renew applies guards again, or new ones. A GuardReplace must be from the plan. Since
// guards are found by their paths, it fails if a writable mount with an ID has left its own.
func (l *Launcher) Renew(guards []Guard) error {
	trees := slices.DeleteFunc(slices.Clone(l.plan.Mounts), func(m Mount) bool { return m.Kind != MountWritable || m.ID == FileID{} })
	l.guarding.Lock()
	defer l.guarding.Unlock()
	for _, g := range guards {
		g.Uncover = false
		l.renewed[g.Path] = g
	}
	return l.change(message{Op: opRenew, Plan: Plan{Mounts: trees, Guards: guards}})
}

// mend applies the plan again, without undoing what Renew has done.
func (l *Launcher) mend() error {
	l.guarding.Lock()
	defer l.guarding.Unlock()
	plan := l.plan
	plan.Guards = slices.Clone(plan.Guards)
	for i, g := range plan.Guards {
		plan.Guards[i] = cmp.Or(l.renewed[g.Path], g)
	}
	return l.change(message{Op: opMend, Plan: plan})
}

func (l *Launcher) change(m message) (err error) {
	l.whileOpen(func() { _, _, err = l.workspace.call(m, l.pidfd, l.pinSite) })
	return err
}

// ProcDir returns a path to the /proc that the command sees. With Plan.SharedPIDs, that
// also shows the processes of other sandboxes.
func (l *Launcher) ProcDir() string { return fmt.Sprintf("/proc/%d/root/proc", process{l.pidfd}.pid()) }

// Processes returns a directory under /proc for each process in the sandbox.
func (l *Launcher) Processes() (dirs []string) {
	l.whileOpen(func() { dirs = l.members.dirs() })
	return dirs
}

// Close ends the launcher and all that still runs under it. It waits for that,
// unless the kernel cannot end them in good time.
func (l *Launcher) Close() {
	if l.populated.Load() {
		ctx, cancel := context.WithTimeout(context.Background(), answerTimeout)
		defer cancel()
		process{l.pidfd}.kill() // so that it starts nothing more
		l.killing.Store(true)
		_, _ = l.awaitMembers(ctx, true)
	}
	defer closeAll(l.listener) // waits for Intercept, which may be waiting for the lock
	l.open.Lock()
	defer l.open.Unlock()
	if l.closed {
		return
	}
	l.closed = true
	process{l.pidfd}.end()
	process{l.init}.end()
	closeAll(append(l.list(), l.control)...)
	l.workspace.trusted.leave(l.plan.Trust)
}
