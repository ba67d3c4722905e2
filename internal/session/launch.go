package session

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
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/terminal/console"
	"opencode-pty-supervisor/internal/workspace"
	"opencode-pty-supervisor/internal/workspace/remotes"
	"opencode-pty-supervisor/sandbox"
	"opencode-pty-supervisor/wire"
)

const (
	defaultCols, defaultRows = 120, 40
	defaultUmask             = 0o077
	// launchAttempts allows for the host changing files under a sandbox being built.
	launchAttempts = 4
	// leastPatience is how long a launch may take however short its time limit is. A healthy
	// launch then always starts its command, which times out with a full exit record.
	leastPatience = time.Second
	maxShownArgv  = 4096
)

var errTimedOut = errors.New("the time limit ran out before the command could start")

// A Request asks for a session.
type Request struct {
	*api.Launch
	Caller Caller
	// Dir is the working directory. The caller keeps it open until Launch returns.
	Dir *os.File
	// ReadOnlyDir, if set, counts as read-only whatever the mount of Dir says.
	ReadOnlyDir string
	// AgentEnviron is the environment with which the session's agent has registered, if it has one.
	AgentEnviron []string
	// Received is when the request arrived. The time limit counts from then, less any wait for the history.
	Received time.Time
	// Attached says that the client reads the output, and that the session ends with
	// the connection. Otherwise it runs in the background, and is kept after its exit.
	Attached bool
	// Quiet says that the client cannot show notices before the exit.
	Quiet bool
}

// A Caller is the client behind a request.
type Caller interface {
	// Recheck fails if the client may no longer start a session.
	Recheck() error
	// Identify is told what the request is for, and returns its attributes for the log.
	Identify(project string, argv []string) []any
}

// Launch starts a session. Ending ctx gives up a launch that is waiting, and does not
// affect a session that has started. The notices for the client are valid even with
// an error; see ExitStatus for errors that stand for an exit status.
func (m *Manager) Launch(ctx context.Context, request Request) (*Session, []string, error) {
	s := newSession(m.options, request)
	s.identify("")
	if err := validate(request.Launch); err != nil {
		return nil, nil, err
	}
	if err := m.reserve(s, m.options.MaxSessions); err != nil {
		dir, _ := Locate(request.Dir)
		s.identify(cmp.Or(request.Project, dir.Path))
		return nil, nil, err
	}
	if request.TimeoutMs > 0 {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		s.launchTimer = time.AfterFunc(s.launchTimeLeft(), func() { cancel(errTimedOut) })
		defer s.launchTimer.Stop()
	}

	var notices []string
	for attempt := 1; ; attempt++ {
		more, err := m.start(ctx, s)
		if notices = append(notices, more...); err == nil {
			notices = slices.Concat(s.Policy.WarningsFor(request.Argv), notices)
			m.begin(s)
			return s, printable.Texts(notices), nil
		}
		if !errors.Is(err, sandbox.ErrStale) || attempt == launchAttempts {
			m.unreserve(s)
			s.logUnexecuted(err)
			return nil, printable.Texts(notices), err
		}
		m.options.Resolver.Refresh(true)
	}
}

func (s *Session) launchTimeLeft() time.Duration {
	return max(milliseconds(s.request.TimeoutMs), leastPatience) + s.paused - time.Since(s.request.Received)
}

// pause stops the time limit, so that a wait for the history never makes a command time out.
func (s *Session) pause() (resume func()) {
	if s.launchTimer == nil || !s.launchTimer.Stop() {
		return func() {}
	}
	began := time.Now()
	return func() {
		s.paused += time.Since(began)
		s.launchTimer.Reset(s.launchTimeLeft())
	}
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

// historyArgv leaves out the script that an agent wraps around its model's command, which is then the title.
func (r Request) historyArgv() []string {
	if r.AgentToken != "" && r.Attached && r.Title != "" {
		return []string{r.Argv[0], "-c", r.Title}
	}
	return r.Argv
}

// usersEnviron returns the environment for the user's ssh and credential helper. That of an agent's
// command will not do: Gemini CLI switches off git's helpers there, and Codex may leave out the ssh agent.
func (r *Request) usersEnviron() (environ []string, isAgent bool) {
	if len(r.AgentEnviron) > 0 {
		return r.AgentEnviron, true
	}
	return r.Environ, r.FixedEnv || len(r.Environ) == 0
}

// start is one attempt, up to executing the command. If it fails, nothing stays taken.
func (m *Manager) start(ctx context.Context, s *Session) (notices []string, err error) {
	command, err := m.decide(s)
	if err != nil {
		return nil, err
	}
	environ, isAgent := s.request.usersEnviron()
	lease, err := m.options.Pool.Lease(ctx, workspace.Terms{
		Policy: s.Policy, Trust: s.Policy.Trust(s.request.Launch, command.Env),
		Private: s.request.Private, Limits: limitsOf(s.protections),
		Awaited: s.request.Attached, Terminal: command.Terminal, Observer: guardObserver{s, s.Policy},
		Argv: s.request.historyArgv(), Pause: s.pause,
		Remotes: remotes.NewSession(s.Policy, func() string { return m.idOf(s) }, environ, isAgent),
	})
	if err != nil {
		return nil, err
	}
	s.adopt(lease)
	if err = cmp.Or(s.request.Caller.Recheck(), context.Cause(ctx)); err == nil {
		err = withExecHint(s.execute(command), s.Policy, command.Argv)
	}
	if err != nil {
		s.disown()
		lease.Release()
		return lease.Notices, err
	}
	if s.request.Quiet {
		return lease.Notices, nil
	}
	return m.options.Limiter.sayOnce(append(lease.Notices, standingHints(s.Policy, lease)...), s.protections), nil
}

func (s *Session) execute(command sandbox.Command) error {
	pipes, err := openExtraPipes(s.request.ExtraPipes)
	if command.Files = pipes.inner; err == nil {
		s.Stdio, err = s.lease.Start(command)
	}
	pipes.close(err == nil)
	s.ExtraPipes = pipes.outer
	return err
}

// decide sets the session's policy and protections, and returns its command.
func (m *Manager) decide(s *Session) (sandbox.Command, error) {
	r := s.request
	dir, err := Locate(r.Dir)
	if err != nil {
		return sandbox.Command{}, err
	}
	dir.ReadOnlyDir = cmp.Or(r.ReadOnlyDir, dir.ReadOnlyDir)
	if s.Policy, err = m.Resolve(dir, r.Flags, r.Environ); err != nil {
		return sandbox.Command{}, err
	}
	s.identify(s.Policy.Project)
	env, envErr := s.Policy.Env(r.Launch)
	s.protections, err = m.options.Limiter.protections(s.Policy)
	return sandbox.Command{
		Argv:        r.Argv,
		Env:         env,
		Dir:         dir.Path,
		DirID:       dir.id,
		Umask:       *cmp.Or(r.Umask, new(defaultUmask)),
		OpenFiles:   r.OpenFiles,
		Terminal:    !r.Pipes,
		Cols:        cmp.Or(r.Cols, defaultCols),
		Rows:        cmp.Or(r.Rows, defaultRows),
		MergeStderr: r.MergeStderr,
		JobControl:  r.JobControl,
		OnStop:      s.stops.set,
	}, cmp.Or(s.Policy.CheckVisible(dir.Path), envErr, err)
}

// begin takes over a command that has been executed.
func (m *Manager) begin(s *Session) {
	r := &s.request
	if !r.Pipes {
		s.Console = console.New(s.Stdio.Terminal, cmp.Or(r.Cols, defaultCols), cmp.Or(r.Rows, defaultRows), !r.Attached)
	}
	// A session may be kept for long, and must not keep its caller's environment or connection.
	r.Argv, r.Environ, r.AgentEnviron, r.Env, r.Caller, r.Dir = abridge(r.Argv), nil, nil, nil, nil, nil
	m.add(s)
	s.markStarted()
	m.running.Go(func() {
		logStart := s.logStartSoon()
		s.run()
		s.lease.Release()
		m.finish(s)

		time.Sleep(workspace.ExitPause)
		logStart()
		s.logExit()
		m.options.Resolver.Refresh(false)
	})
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

// ExitStatus returns the exit status that stands for an error of Launch, or 0 if the
// error is a refusal.
func ExitStatus(err error) int {
	switch _, unexecuted := errors.AsType[*sandbox.ExecError](err); {
	case errors.Is(err, errTimedOut):
		return wire.Exit{Result: wire.ResultTimeout}.Status()
	case !unexecuted:
		return 0
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return 127
	}
	return 126
}

func milliseconds(ms int64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/2/int64(time.Millisecond))) * time.Millisecond
}
