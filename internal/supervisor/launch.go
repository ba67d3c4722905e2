package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/sandbox"
)

const (
	defaultCols, defaultRows = 120, 40
	defaultUmask             = 0o077
	// launchAttempts allows for the host changing files under a sandbox being built.
	launchAttempts = 4
	maxShownArgv   = 4096
)

// An order is a request for a session.
type order struct {
	*api.Launch
	caller *caller
	dir    *os.File
	// held says that the client's connection holds the session and reads its
	// output. Otherwise it runs in the background, and is kept after its exit.
	held bool
	// quiet says that the client cannot show notices before the exit.
	quiet bool
	// lifetime is set for an agent's session, which ends with that context.
	lifetime context.Context
	// readOnlyDir is a directory that the agent sees on a read-only mount.
	readOnlyDir string
}

// launch starts a session. It returns the notices for the client even with an
// error, which may be a *sandbox.ExecError.
func (s *supervisor) launch(o order) (*session, []string, error) {
	o.caller.argv = abridge(o.Argv)
	if err := validate(o.Launch); err != nil {
		return nil, nil, err
	}
	s.launching.RLock()
	defer s.launching.RUnlock()
	if o.lifetime != nil && o.lifetime.Err() != nil {
		return nil, nil, context.Cause(o.lifetime)
	}
	if err := s.sessions.reserve(s.MaxSessions); err != nil {
		dir, _ := locate(o.dir)
		o.caller.project = cmp.Or(o.Project, dir.path)
		return nil, nil, err
	}
	var notices []string
	for attempt := 1; ; attempt++ {
		n := &session{order: o, facilities: s.facilities, sessions: &s.sessions, workspaces: &s.workspaces}
		err := s.tryLaunch(n, &notices)
		if err == nil {
			n.begin()
			return n, slices.Concat(n.policy.Warnings, notices), nil
		}
		n.abandon(err)
		if !errors.Is(err, sandbox.ErrStale) || attempt == launchAttempts {
			s.sessions.unreserve()
			return nil, notices, err
		}
		s.resolver.Refresh(true)
	}
}

// abridge keeps enough of argv to show.
func abridge(argv []string) (kept []string) {
	left := maxShownArgv
	for _, arg := range argv {
		if left -= len(arg) + 1; left < 0 {
			return append(kept, arg[:max(len(arg)+left, 0)]+"…")
		}
		kept = append(kept, arg)
	}
	return kept
}

func validate(l *api.Launch) error {
	switch {
	case len(l.Argv) == 0 || l.Argv[0] == "":
		return errors.New("the command is empty")
	case slices.ContainsFunc(slices.Concat(l.Argv, l.Environ, l.Env), func(s string) bool { return strings.Contains(s, "\x00") }):
		return errors.New("an argument or a variable contains a NUL byte")
	case l.TimeoutMs < 0:
		return errors.New("the time limit is negative")
	case l.Umask != nil && *l.Umask&^0o777 != 0:
		return fmt.Errorf("%#o is not a umask", *l.Umask)
	}
	return nil
}

// tryLaunch fills in the session step by step, up to executing its command.
func (s *supervisor) tryLaunch(n *session, notices *[]string) error {
	dir, err := locate(n.dir)
	if err != nil {
		return err
	}
	// Inherit the agent's read-only directory. Otherwise a tool call could get write
	// access by choosing another workdir.
	dir.readOnlyDir = cmp.Or(n.readOnlyDir, dir.readOnlyDir)
	if n.policy, err = s.resolve(dir, n.Flags, n.Environ); err != nil {
		return err
	}
	n.caller.project = n.policy.Project
	if err := n.policy.CheckVisible(dir.path); err != nil {
		return err
	}
	env, err := n.policy.Env(n.Launch)
	if err != nil {
		return err
	}
	if n.protections, err = s.limits.protections(n.policy); err != nil {
		return err
	}
	for _, tree := range n.policy.WritableTrees() {
		if err := s.state.Expose(tree); err != nil {
			return err
		}
	}

	if n.workspace, err = s.workspaces.acquire(s.facilities, n.policy, n.Private); err != nil {
		return err
	}
	if n.revoke, err = n.workspace.gateway.Grant(n.policy.Network); err != nil {
		return err
	}
	plan, unshared := n.workspace.plan(n.policy)
	*notices = append(*notices, unshared...)
	if n.box, n.busy = n.workspace.take(plan, limitsOf(n.protections)); n.box.err != nil {
		return n.box.err
	}
	if n.box.group != nil {
		if err := n.box.group.SetLimits(limitsOf(n.protections)); err != nil {
			return err
		}
	}

	if err := n.caller.peer.Recheck(); err != nil {
		return err
	}
	n.prepare()
	if n.stdio, err = n.box.launcher.Start(n.command(dir, env)); err == nil && !n.quiet {
		*notices = s.limits.sayOnce(*notices, n.protections)
	}
	return err
}

func (o order) command(dir place, env []string) sandbox.Command {
	return sandbox.Command{
		Argv:        o.Argv,
		Env:         env,
		Dir:         dir.path,
		DirID:       dir.id,
		Umask:       *cmp.Or(o.Umask, new(defaultUmask)),
		OpenFiles:   o.OpenFiles,
		Terminal:    !o.Pipes,
		Cols:        cmp.Or(o.Cols, defaultCols),
		Rows:        cmp.Or(o.Rows, defaultRows),
		MergeStderr: o.MergeStderr,
	}
}

// abandon gives back what a failed launch took.
func (n *session) abandon(cause error) {
	w := n.workspace
	if n.revoke != nil {
		n.revoke()
	}
	if n.box != nil {
		n.box.observe(nil)
		w.discard(n.box)
	}
	if errors.Is(cause, sandbox.ErrStale) && w != nil {
		w.discardSpares()
	} else if _, ok := errors.AsType[*sandbox.ExecError](cause); ok {
		n.refill()
	}
	if errors.Is(cause, errOldMounts) {
		n.workspaces.retire(w)
	} else if w != nil {
		n.workspaces.release(w)
	}
}

// execStatus returns the exit status that stands for an error, if there is one.
func execStatus(err error) int {
	if _, ok := errors.AsType[*sandbox.ExecError](err); !ok {
		return 0
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return 127
	}
	return 126
}

func milliseconds(ms int64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/2/int64(time.Millisecond))) * time.Millisecond
}
