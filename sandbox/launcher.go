package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrStale is wrapped by errors which mean that no command was started, and
// that a launcher built afresh may well succeed.
var ErrStale = errors.New("the sandbox cannot be used")

var errKilled = errors.New("the sandbox was killed from outside, and the command with it")

// An ExecError means that the sandbox worked and the command could not be
// executed in it.
type ExecError struct {
	text  string
	errno unix.Errno
}

func (e *ExecError) Error() string { return e.text }
func (e *ExecError) Unwrap() error { return e.errno }

// Stdio is the outer end of a command's standard streams: Terminal, or else the
// three pipes. The caller of Start owns them.
type Stdio struct {
	Terminal              *os.File
	Stdin, Stdout, Stderr *os.File
}

// A Launcher is PID 1 of a finished sandbox, waiting to run one command. It is
// outside the command's cgroup, so no limit can keep it from reporting.
type Launcher struct {
	workspace *Workspace
	plan      Plan
	process   process
	link      link

	stdio       Stdio
	terminalErr error

	open   sync.RWMutex
	closed bool
}

// NewLauncher builds a sandbox whose command will be born in the cgroup at
// cgroupDir, unless that is empty.
func (w *Workspace) NewLauncher(plan Plan, cgroupDir string) (*Launcher, error) {
	ours, theirs, err := newLink()
	if err != nil {
		return nil, explain(err)
	}
	shared, own := plan.split()
	pidfd, err := w.spawn(plan, shared, cgroupDir, theirs)
	closeAll(theirs)
	if err != nil {
		closeAll(ours.socket)
		return nil, err
	}
	l := &Launcher{workspace: w, plan: plan, process: process{pidfd}, link: ours}
	if err := l.build(setup{own, plan.mounted(), cgroupDir != ""}); err != nil {
		w.dropTemplate(plan)
		l.Close()
		return nil, explain(err)
	}
	return l, nil
}

func (l *Launcher) build(s setup) error {
	var ready report
	var files []*os.File
	err := l.link.send(s)
	if err == nil {
		ready, files, err = l.link.await()
	}
	if err != nil {
		return fmt.Errorf("%w: its launcher did not start (%w)", ErrStale, err)
	}
	if len(files) < 3 {
		return ready.err()
	}
	l.stdio = Stdio{Stdin: files[0], Stdout: files[1], Stderr: files[2]}
	if l.terminalErr = ready.err(); l.terminalErr == nil {
		l.stdio.Terminal = files[3]
	}
	return nil
}

// Start runs the command, and returns once it has been executed.
func (l *Launcher) Start(command Command) (Stdio, error) {
	if command.Terminal && l.terminalErr != nil {
		return Stdio{}, fmt.Errorf("%w: %w", ErrStale, l.terminalErr)
	}
	if err := l.link.send(command); err != nil {
		return Stdio{}, fmt.Errorf("%w: its launcher has ended (%w)", ErrStale, err)
	}
	started, _, err := l.link.await()
	switch {
	case errors.Is(err, unix.ECONNRESET): // it died with the command unread
		return Stdio{}, fmt.Errorf("%w: its launcher has ended (%w)", ErrStale, err)
	case err != nil:
		return Stdio{}, fmt.Errorf("the sandbox ended while starting the command: %w", err)
	case started.Stale:
		l.workspace.dropTemplate(l.plan)
		return Stdio{}, started.err()
	case started.err() != nil:
		return Stdio{}, started.err()
	}
	used := l.stdio
	if command.Terminal {
		used, l.stdio.Terminal = Stdio{Terminal: used.Terminal}, nil
	} else {
		used.Terminal, l.stdio = nil, Stdio{Terminal: used.Terminal}
	}
	l.closeStdio()
	return used, nil
}

func (l *Launcher) closeStdio() {
	closeAll(l.stdio.Terminal, l.stdio.Stdin, l.stdio.Stdout, l.stdio.Stderr)
	l.stdio = Stdio{}
}

// Wait blocks until the command's main process has ended. If the outcome has
// leftovers, a second call blocks until the last of them has ended too.
// After an error, only Close is of use.
func (l *Launcher) Wait(ctx context.Context) (Outcome, error) {
	defer context.AfterFunc(ctx, func() { _ = l.link.socket.SetReadDeadline(time.Now()) })()
	var r report
	if _, err := l.link.receive(&r); err != nil {
		return Outcome{}, cmp.Or(context.Cause(ctx), errKilled)
	}
	return r.Outcome, nil
}

// Signal signals the command. As from a terminal, the signals for interrupting,
// quitting, hanging up, stopping and continuing reach its whole process group.
func (l *Launcher) Signal(signal unix.Signal) { l.tell(order{Op: opSignal, Signal: signal}) }

// Terminate sends SIGTERM and SIGCONT to every process in the sandbox.
func (l *Launcher) Terminate() { l.tell(order{Op: opTerminate}) }

// Kill sends SIGKILL to every process in the sandbox.
func (l *Launcher) Kill() { l.tell(order{Op: opKill}) }

// tell needs no answer: a launcher that is gone shows in Wait.
func (l *Launcher) tell(o order) {
	_ = l.link.socket.SetWriteDeadline(time.Now().Add(time.Second))
	_ = l.link.send(o)
}

// Renew applies guards again, or new ones. A GuardReplace must be from the plan.
func (l *Launcher) Renew(guards []Guard) error {
	l.open.RLock()
	defer l.open.RUnlock()
	if l.closed {
		return nil
	}
	_, err := l.workspace.call(order{Op: opRenew, Guards: guards}, l.process.pidfd)
	return err
}

// ProcDir returns a path to the sandbox's own /proc, for looking at its processes.
func (l *Launcher) ProcDir() string { return fmt.Sprintf("/proc/%d/root/proc", l.process.pid()) }

// Close ends the launcher and all that still runs under it. It waits for that,
// unless the kernel cannot end them in good time.
func (l *Launcher) Close() {
	l.process.kill()
	l.open.Lock()
	defer l.open.Unlock()
	l.closed = true
	l.closeStdio()
	_ = l.process.pidfd.SetReadDeadline(time.Now().Add(answerTimeout))
	_ = l.process.wait()
	closeAll(l.link.socket, l.process.pidfd)
}
