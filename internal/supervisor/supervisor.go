// Package supervisor serves one user's socket. It admits connections, reads their
// requests and hands them down to packages agent and session, which it wires together.
//
//	listener.go    owns the socket
//	connection.go  admits a client, and reads its request
//	operations.go  is the table of requests
//	starts.go      turns a request for a session into a launch, and replies
//	stream.go      carries a session's terminal to the client, input back, and the exit
package supervisor

import (
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/agent"
	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/internal/project/history"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/supervisor/peer"
	"opencode-pty-supervisor/internal/version"
	"opencode-pty-supervisor/internal/workspace"
	"opencode-pty-supervisor/internal/workspace/recorder"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
)

const (
	// idleExit and retention say when a supervisor started on demand exits.
	idleExit  = 15 * time.Minute
	retention = 24 * time.Hour
)

// Config is how a supervisor is started.
type Config struct {
	Socket string
	// Cgroup is a directory to work beneath; empty for the cgroup that we are in.
	Cgroup string
	// User, if set, is the user that root becomes before serving.
	User          string
	MaxSessions   int
	Pin           peer.Pin
	RequireLimits bool
	// OnDemand makes the supervisor log to a file, and exit when idle.
	OnDemand bool
	// Ready is called once the socket is listening.
	Ready func()
}

type supervisor struct {
	Config
	log      *slog.Logger
	host     policy.Host
	state    project.Dir
	held     held.Options
	gate     *peer.Gate
	resolver *policy.Resolver
	watcher  *watch.Watcher
	limiter  *session.Limiter

	connections connections
	agents      *agent.Registry
	sessions    *session.Manager
	workspaces  *workspace.Pool
	recorders   *recorder.Registry

	// ctx ends when the supervisor begins to shut down, which quit makes it do.
	ctx  context.Context
	quit func()
}

// Run serves until ctx ends or a client asks for a shutdown. It then stops every
// session, sends their exits, and leaves nothing behind.
func Run(ctx context.Context, config Config) error {
	ctx, cancel := context.WithCancelCause(ctx)
	s := &supervisor{Config: config, ctx: ctx, quit: func() { cancel(session.ErrShuttingDown) }}
	defer s.quit()

	// As root, if so started: the launcher may lie where the user cannot read.
	launcher, err := install.Find(install.Launcher)
	if err != nil {
		return err
	}
	runtime, err := sandbox.NewRuntime(launcher)
	if err != nil {
		return err
	}
	defer runtime.Close()
	listener := inheritedListener()
	if listener != nil {
		s.Socket = listener.path
	} else if err := checkVacant(s.Socket); err != nil {
		return err
	}
	account, err := lookUpAccount(s.User)
	if err != nil {
		return err
	}
	if s.limiter, err = openLimiter(s.ctx, s.Config, account.owner()); err != nil {
		return err
	}
	defer closeLimiter(s.limiter)
	if err := account.become(s.Socket); err != nil {
		return err
	}

	// As the user.
	if s.host, err = policy.CurrentHost(); err != nil {
		return err
	}
	s.state = project.Dir(s.host.StateDir)
	s.host.Socket, s.host.Programs, s.host.ExposureMark = s.Socket, install.All(), s.state.Exposure
	placeholders := placeholder.In(s.host.StateDir)
	placeholders.Sweep()
	s.host.IsPlaceholder = placeholders.Has
	s.resolver, s.gate = policy.NewResolver(s.host), peer.NewGate(s.Pin)
	s.held = held.Options{State: s.state, Home: s.host.Home, IsPlaceholder: placeholders.Has}
	if s.log, err = openLog(s.OnDemand, project.Dir(s.host.StateDir)); err != nil {
		return err
	}
	if s.watcher, err = watch.New(); err != nil {
		return err
	}
	defer s.watcher.Close()
	mounts, err := watch.NewMounts()
	if err != nil {
		return err
	}
	defer mounts.Close()
	if listener == nil {
		if listener, err = listen(s.ctx, s.Socket); err != nil {
			return err
		}
	}
	defer listener.release()
	if s.OnDemand {
		go s.quitWhenIdle()
		// Without its socket, nobody could ever reach this supervisor again.
		if err := s.watcher.NewSet(newQuitter(s.Socket, s.quit)).Add([]string{s.Socket}); err != nil {
			return err
		}
	}

	s.recorders = recorder.New(recorder.Options{History: history.Options{Options: s.held}, Mounts: mounts, Log: s.log, Spent: s.connections.trimSoon})
	s.workspaces = workspace.NewPool(workspace.Options{
		Runtime: runtime, UID: s.host.UID, GID: s.host.GID, State: s.state, Held: s.held, Recorders: s.recorders,
		Cgroups: s.limiter.Tree, Watcher: s.watcher, Mounts: mounts, Log: s.log,
	})
	s.sessions = session.NewManager(session.Options{
		Resolver: s.resolver, Pool: s.workspaces, Limiter: s.limiter, MaxSessions: s.MaxSessions, Log: s.log,
	})
	s.agents = agent.NewRegistry(s.sessions, placeholders, s.host, s.held)
	return s.serve(listener)
}

func (s *supervisor) serve(l *listener) error {
	s.log.Info("listening", "socket", s.Socket, "version", version.Version, "unenforced", s.limiter.Unenforced())
	var swept sync.WaitGroup
	swept.Go(s.state.Sweep)
	notifySystemd("READY=1")
	s.Ready()

	defer context.AfterFunc(s.ctx, l.close)()
	err := l.accept(s.ctx, s.welcome)

	s.quit()
	notifySystemd("STOPPING=1")
	s.sessions.Close()
	s.connections.dismiss()
	s.workspaces.Close()
	s.recorders.Close()
	swept.Wait()
	s.log.Info("stopped")
	return err
}

func (s *supervisor) quitWhenIdle() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(idleExit):
		}
		if s.connections.idleFor(idleExit) && s.sessions.IdleFor(retention) {
			s.quit()
		}
	}
}

// A quitter ends the supervisor when a watched path is removed or replaced.
type quitter func()

// newQuitter looks for itself, since every path counts as replaced when events are lost.
func newQuitter(path string, quit func()) quitter {
	was, _ := os.Lstat(path)
	return func() {
		if now, _ := os.Lstat(path); !os.SameFile(was, now) {
			quit()
		}
	}
}

func (q quitter) Replaced([]string)  { q() }
func (quitter) Settled(string, bool) {}
