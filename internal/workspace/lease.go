package workspace

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/workspace/keeper"
	"opencode-pty-supervisor/internal/workspace/network"
	"opencode-pty-supervisor/internal/workspace/recorder"
	"opencode-pty-supervisor/internal/workspace/remotes"
	"opencode-pty-supervisor/sandbox"
)

// Building a spare takes a processor from the command. So it waits for the end of a
// command that a client is waiting for, up to awaitedDelay, and otherwise for shortDelay.
const (
	shortDelay   = 10 * time.Millisecond
	awaitedDelay = time.Second
)

// ExitPause is about how long a client takes to read its exit record and to exit. Chores wait
// for that long, since the kernel tends to run them on the client's processor.
const ExitPause = time.Millisecond

// Terms say what a lease is for.
type Terms struct {
	Policy *policy.Policy
	// Trust is what Policy.Trust returned for this session.
	Trust string
	// Private asks for a workspace that no other session joins.
	Private bool
	Limits  cgroup.Limits
	// Awaited says that a client waits for the command's end, and Terminal that it has one.
	Awaited, Terminal bool
	Observer          Observer
	// Remotes, if set, is how the session uses the project's remotes. Release closes it.
	Remotes *remotes.Session
	// Argv is for the history. Pause stops the session's clock while it waits for that.
	Argv  []string
	Pause func() (resume func())
}

// A Lease is all that one session has of the pool: its use of a workspace, a sandbox
// there, its network grants and its place in the history. Release gives it all back.
type Lease struct {
	*Sandbox
	// Ward looks after the session's protected paths.
	Ward *keeper.Ward
	// Run is the session in the project's history.
	Run *recorder.Run
	// Notices are for the user.
	Notices []string

	terms Terms
	// command is the start of argv.
	command   string
	said      *said
	workspace *workspace
	storage   *project.Storage
	claim     *project.Claim
	// leave and revoke end the use of the tenant, and the session's grants.
	leave, revoke func()
	// busy says that requests are coming in a burst.
	busy bool
	// refill orders the next spare, once. It is nil unless the sandbox proved usable.
	refill      func()
	refillTimer *time.Timer
}

// Lease returns a sandbox that is ready to start. An error that wraps sandbox.ErrStale
// means that a policy resolved afresh may well succeed.
func (p *Pool) Lease(ctx context.Context, terms Terms) (*Lease, error) {
	hasRemotes, pinned, err := p.pinRemotes(terms.Policy)
	if err != nil {
		return nil, err
	}
	for _, tree := range slices.Concat(terms.Policy.WritableTrees(), terms.Policy.OpenGitConfigs()) {
		if err := p.facilities.State.Expose(tree); err != nil {
			return nil, err
		}
	}
	t := p.join(terms.Policy, terms.Private)
	l := &Lease{terms: terms, leave: func() { p.leave(t) }, revoke: func() {}}
	if err := l.fill(ctx, t.tenant, hasRemotes); err != nil {
		l.Release()
		return nil, err
	}
	l.Notices = append(l.Notices, pinned...)
	return l, nil
}

func (l *Lease) fill(ctx context.Context, t *tenant, hasRemotes bool) error {
	site, err := t.prepare(ctx, l.terms.Policy, hasRemotes)
	if err != nil {
		return err
	}
	l.claim, site.plan.Trust = site.claim, l.terms.Trust
	// The checkpoint is made while the sandbox is.
	l.Run = t.Recorders.Begin(recorder.Terms{Policy: l.terms.Policy, Argv: l.terms.Argv, Awaited: l.terms.Awaited})
	l.command, l.said, l.terms.Argv = startOf(l.terms.Argv), &t.said, nil
	revoke, err := site.workspace.gateway.Grant(l.terms.Policy.Network)
	if err != nil {
		return err
	}
	l.workspace, l.storage, l.Notices, l.revoke = site.workspace, site.storage, site.notices, revoke
	if l.Sandbox, l.busy, err = l.workspace.take(ctx, site.blueprint, l.terms.Limits); err != nil {
		return err
	}
	l.observe(l.terms.Observer, nil)
	l.Notices = append(l.Notices, l.Run.Await(ctx, l.terms.Pause)...)
	terms := keeper.Terms{Policy: l.terms.Policy, Intercepts: site.plan.Intercept, Awaited: l.terms.Awaited, Terminal: l.terms.Terminal}
	if l.Ward, err = t.keeper.Admit(ctx, terms, site.kept, guardPost{l.Sandbox}); err != nil {
		return err
	}
	if l.observe(l.terms.Observer, l.Ward); site.plan.Intercept {
		l.workspace.background.Go(func() { l.Launcher.Intercept(l.Ward) })
	}
	if l.terms.Observer != nil {
		l.workspace.roll.add(l)
	}
	if l.Group == nil {
		return nil
	}
	return l.Group.SetLimits(l.terms.Limits)
}

// Start executes the command.
func (l *Lease) Start(command sandbox.Command) (sandbox.Stdio, error) {
	l.mu.Lock()
	lost := l.lost
	l.mu.Unlock()
	if lost != nil {
		return sandbox.Stdio{}, fmt.Errorf("a protection could not be set up: %w", lost)
	}
	if l.Ward.Workdir != "" { // the session finds a copy of the directory
		var stat unix.Stat_t
		if unix.Lstat(l.Ward.Workdir, &stat) != nil {
			return sandbox.Stdio{}, fmt.Errorf("sessions have removed their version of %q; see `opty review`", command.Dir)
		}
		command.DirID = sandbox.FileID{Device: stat.Dev, Inode: stat.Ino}
	}
	stdio, err := l.Launcher.Start(command)
	if errors.Is(err, sandbox.ErrStale) {
		l.workspace.discardSpares() // they were built from the same files
	}
	if _, unexecuted := errors.AsType[*sandbox.ExecError](err); err == nil || unexecuted {
		l.scheduleRefill()
	}
	return stdio, err
}

func (l *Lease) scheduleRefill() {
	want, delay := 1, shortDelay
	if l.busy {
		want = 2 // one for the next request, while the other is being built
	} else if l.terms.Awaited {
		delay = awaitedDelay
	}
	l.refill = sync.OnceFunc(func() {
		l.workspace.refill(l.blueprint, l.terms.Limits, want)
		l.workspace.standby.want()
	})
	l.refillTimer = time.AfterFunc(delay, l.refill)
}

// NewInHome returns the visible names at the top of the private home that no session has
// been told of yet, and where that home is on the host.
func (l *Lease) NewInHome() (names []string, home string) {
	return l.storage.NewEntries(), l.storage.Home
}

// Lingering returns the paths in the home that are empty, because another session has a mount there.
func (l *Lease) Lingering() []string { return l.claim.Lingering }

// Denials returns what the workspace was refused from that time on.
func (l *Lease) Denials(since time.Time) []network.Denial { return l.workspace.gateway.Denials(since) }

// FlushDenials returns once the observer has heard of all that the session was refused.
func (l *Lease) FlushDenials() { l.workspace.gateway.Flush() }

// Published returns the workspace's ports that are exposed on the host.
func (l *Lease) Published() []uint16 { return l.workspace.gateway.Published() }

// Release ends the lease. When it returns, the session's grants are gone. The sandbox is
// removed after ExitPause.
func (l *Lease) Release() {
	defer l.leave()
	defer l.claim.Release()
	if l.terms.Remotes != nil {
		l.terms.Remotes.Close()
	}
	if l.revoke(); l.Ward != nil {
		l.Ward.Leave()
	}
	if l.Run != nil {
		l.Run.End()
	}
	if l.Sandbox == nil {
		return
	}
	l.workspace.roll.remove(l)
	l.observe(nil, nil)
	l.workspace.background.Go(func() {
		if l.refill != nil {
			time.Sleep(ExitPause)
			l.refillTimer.Stop()
			l.refill()
		}
		l.workspace.discard(l.Sandbox)
	})
}
