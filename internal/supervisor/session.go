package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/terminal/console"
	"opencode-pty-supervisor/sandbox"
	"opencode-pty-supervisor/wire"
)

const (
	stopTimeout = 15 * time.Second
	// settleDelay keeps chores from taking the processor from a short command, and
	// refillDelay the next spare from one that a client is waiting for.
	settleDelay = 10 * time.Millisecond
	refillDelay = time.Second
	maxNotices  = 32
)

var errUnstoppable = fmt.Errorf("the session's processes did not end within %v of being killed; the kernel may be waiting on a device or a network file system", stopTimeout)

// A session is one process tree in one box. Its goroutine, run, owns it:
//
//	running --- the command exits, alone ---------------------------------+
//	   |                                                                  v
//	   +-- time is up, stop is called, ---> ending: TERM, grace, KILL --> ended
//	       or the command leaves others
type session struct {
	// Set by launch, and constant afterwards.
	order
	*facilities
	sessions    *sessions
	workspaces  *workspaces
	id          string
	policy      *policy.Policy
	protections wire.Protections
	workspace   *workspace
	revoke      func()
	box         *box
	busy        bool
	stdio       sandbox.Stdio
	console     *console.Console // nil with pipes

	// counted says, under the hosts' lock, that it fills a slot of its owner.
	counted bool
	// unwanted says that its owner is having it forgotten.
	unwanted atomic.Bool

	// ended is closed once the processes are gone, and exit or err is set.
	ended   chan struct{}
	endedAt time.Time
	exit    wire.Exit
	err     error

	waiting context.Context
	giveUp  context.CancelCauseFunc

	mu sync.Mutex
	// started and over say that the command was executed, and has exited.
	started, over bool
	// cause is why the command was ended, if it was.
	cause   wire.Result
	ending  bool
	timers  []*time.Timer
	notices []string
}

// prepare readies the session for what can happen as soon as its command runs.
func (n *session) prepare() {
	n.ended = make(chan struct{})
	n.waiting, n.giveUp = context.WithCancelCause(context.Background())
	n.box.observe(n)
}

// begin takes over a command that has been executed.
func (n *session) begin() {
	if !n.Pipes {
		n.console = console.New(n.stdio.Terminal, cmp.Or(n.Cols, defaultCols), cmp.Or(n.Rows, defaultRows), !n.held)
	}
	n.Argv, n.Environ, n.Env = abridge(n.Argv), nil, nil
	closing := n.sessions.add(n)

	n.mu.Lock()
	n.started = true
	if n.TimeoutMs > 0 {
		n.after(time.Until(n.caller.received.Add(milliseconds(n.TimeoutMs))), func() { n.end(wire.ResultTimeout) })
	}
	cause := n.cause
	n.mu.Unlock()
	if closing || cause != "" {
		n.stop()
	}
	n.background.Go(n.run)
}

func (n *session) run() {
	growStack()
	attrs := append([]any{"id", n.id}, n.caller.logAttrs()...)
	logStart, refill := sync.OnceFunc(func() { n.log.Info("start", attrs...) }), sync.OnceFunc(n.refill)
	defer time.AfterFunc(settleDelay, logStart).Stop()
	defer time.AfterFunc(n.untilRefill(), refill).Stop()
	var drained sync.WaitGroup
	if !n.held {
		drained.Go(func() { n.console.Pump(nil) })
	}

	outcome, err := n.await()
	if err != nil && !errors.Is(err, errUnstoppable) {
		n.box.launcher.Close() // nothing is reported while a process may be left
	}
	if n.console != nil {
		n.console.End()
	}
	drained.Wait()
	n.exit, n.err = n.record(outcome, err)
	n.endedAt = time.Now()
	n.revoke()
	n.workspaces.release(n.workspace)
	n.sessions.finish(n)

	// The rest is off the client's path, and must not take the processor from it.
	select {
	case <-n.caller.closed:
	case <-time.After(settleDelay):
	}
	refill()
	logStart()
	n.logExit(attrs)
	n.workspace.discard(n.box)
	n.resolver.Refresh(false)
}

// await returns when the last of the session's processes is gone.
func (n *session) await() (sandbox.Outcome, error) {
	outcome, err := n.box.launcher.Wait(n.waiting)
	n.mu.Lock()
	n.over = true
	n.mu.Unlock()
	if err == nil && outcome.Leftovers > 0 {
		n.end("")
		outcome, err = n.box.launcher.Wait(n.waiting)
	}

	n.mu.Lock()
	defer n.mu.Unlock()
	n.ending = true // there is nothing more to end
	for _, timer := range n.timers {
		timer.Stop()
	}
	n.giveUp(errors.New("over"))
	return outcome, err
}

// stop ends the session at somebody's request.
func (n *session) stop() { n.end(wire.ResultStopped) }

// stopBecause is for when whoever holds the session did not ask for it.
func (n *session) stopBecause(reason string) {
	n.mu.Lock()
	unexpected := n.held && n.cause == "" && !n.over
	n.mu.Unlock()
	if unexpected {
		n.notify("stopped, because " + reason)
	}
	n.stop()
}

// end is the one way to end a session's processes. It does not wait.
func (n *session) end(cause wire.Result) {
	n.mu.Lock()
	if n.cause == "" && !n.over {
		n.cause = cause
	}
	if n.ending || !n.started {
		n.mu.Unlock()
		return
	}
	n.ending = true
	n.after(n.policy.Grace, func() {
		if n.box.group != nil {
			_ = n.box.group.Kill() // if this fails, the launcher's kill is enough
		}
		n.box.launcher.Kill()
	})
	n.after(stopTimeout, func() { n.giveUp(errUnstoppable) })
	n.mu.Unlock()
	n.box.launcher.Terminate()
}

// after needs the lock.
func (n *session) after(d time.Duration, f func()) { n.timers = append(n.timers, time.AfterFunc(d, f)) }

// untilRefill is no time in a burst, when the next request is about to need a spare.
func (n *session) untilRefill() time.Duration {
	switch {
	case n.busy:
		return 0
	case n.held:
		return refillDelay
	}
	return settleDelay
}

func (n *session) refill() {
	want := 1
	if n.busy {
		want = 2
	}
	n.workspace.refill(n.box.plan, limitsOf(n.protections), want)
	n.standby.want()
}

// notify keeps a sentence for the user, and logs it at once.
func (n *session) notify(notice string) {
	notice = printable.Text(notice)
	n.mu.Lock()
	isNew := len(n.notices) < maxNotices && !slices.Contains(n.notices, notice)
	if isNew {
		n.notices = append(n.notices, notice)
	}
	n.mu.Unlock()
	if isNew {
		n.log.Warn("notice", "project", printable.Text(n.policy.Project), "text", notice)
	}
}

func (n *session) hasEnded() bool {
	select {
	case <-n.ended:
		return true
	default:
		return false
	}
}

func (n *session) guardLost(err error) {
	n.notify(fmt.Sprintf("stopped, because a protection could not be restored: %v", err))
	n.stop()
}

func (n *session) guardLapsed(path string, kind sandbox.GuardKind, written bool) {
	switch name := n.policy.Display(path); {
	case n.standIns.Has(path):
	case kind == sandbox.GuardHide:
		n.notify(name + " was replaced on the host, and was visible to the session for a moment")
	case kind == sandbox.GuardFreeze && written, kind == sandbox.GuardPin:
		n.notify("WARNING: " + name + " was replaced on the host, and changed again before its protection returned. The session could have done that: check it")
	}
}
