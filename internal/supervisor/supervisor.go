// Package supervisor serves one user's sessions on a socket.
//
// A session's way from request to exit:
//
//	client.go     admits a connection and reads its request
//	starts.go     makes an order of it, and replies
//	launch.go     resolves the policy, takes a sandbox and starts the command
//	workspace.go  keeps a project's namespaces, and spare sandboxes (box.go)
//	session.go    waits for the command, and is the one way to end it
//	stream.go     carries its terminal to the client, and input back
//	record.go     writes the exit record
package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/supervisor/peer"
	"opencode-pty-supervisor/internal/version"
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
	*facilities
	gate *peer.Gate

	clients    clients
	sessions   sessions
	workspaces workspaces
	hosts      hosts
	// launching is shared from resolving a policy until its session is in the table.
	launching sync.RWMutex
}

// facilities are what workspaces and sessions are made with. They lead to neither.
type facilities struct {
	log      *slog.Logger
	host     policy.Host
	state    project.Dir
	standIns placeholder.Keeper
	resolver *policy.Resolver
	runtime  *sandbox.Runtime
	watcher  *watch.Watcher
	mounts   *watch.Mounts
	limits   *limiter
	standby  standby

	// ctx ends when the supervisor begins to shut down.
	ctx  context.Context
	quit context.CancelFunc
	// background is the work that must finish before the process exits.
	background sync.WaitGroup
}

// Run serves until ctx ends or a client asks for a shutdown. It then stops every
// session, sends their exits, and leaves nothing behind.
func Run(ctx context.Context, config Config) error {
	s := &supervisor{Config: config, facilities: &facilities{standby: standby{wanted: make(chan struct{}, 1)}}}
	s.ctx, s.quit = context.WithCancel(ctx)
	defer s.quit()

	// As root, if so started: the launcher may lie where the user cannot read.
	launcher, err := install.Find(install.Launcher)
	if err != nil {
		return err
	}
	if s.runtime, err = sandbox.NewRuntime(launcher); err != nil {
		return err
	}
	defer s.runtime.Close()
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
	if s.limits, err = openLimiter(s.ctx, s.Config, s.cgroupConfig(account)); err != nil {
		return err
	}
	defer s.limits.close()
	if err := account.become(s.Socket); err != nil {
		return err
	}

	// As the user.
	if s.host, err = policy.CurrentHost(); err != nil {
		return err
	}
	s.host.Socket, s.host.Programs, s.host.ExposureMark = s.Socket, install.All(), project.Dir(s.host.StateDir).Exposure
	s.state, s.resolver, s.gate = project.Dir(s.host.StateDir), policy.NewResolver(s.host), peer.NewGate(s.Pin)
	s.standIns = placeholder.Keeper(s.host.StateDir + "/stand-ins")
	s.standIns.Sweep()
	if s.log, err = openLog(s.OnDemand, s.host.StateDir); err != nil {
		return err
	}
	if s.watcher, err = watch.New(); err != nil {
		return err
	}
	defer s.watcher.Close()
	if s.mounts, err = watch.NewMounts(); err != nil {
		return err
	}
	defer s.mounts.Close()
	if listener == nil {
		if listener, err = listen(s.ctx, s.Socket); err != nil {
			return err
		}
	}
	defer listener.release()
	return s.serve(listener)
}

func (s *supervisor) cgroupConfig(account *account) cgroup.Config {
	hash := sha256.Sum256([]byte(s.Socket))
	return cgroup.Config{Base: s.Cgroup, Name: fmt.Sprintf("opty-%x", hash[:8]), Owner: account.owner()}
}

func (s *supervisor) serve(l *listener) error {
	s.log.Info("listening", "socket", s.Socket, "version", version.Version, "unenforced", s.limits.unenforced())
	s.background.Go(s.state.Sweep)
	s.background.Go(func() { s.standby.keep(s.facilities) })
	if s.OnDemand {
		s.background.Go(s.quitWhenIdle)
		// Without its socket, nobody could ever reach it again.
		if err := s.watcher.NewSet(quitter(s.quit)).Add([]string{s.Socket}); err != nil {
			return err
		}
	}
	notifySystemd("READY=1")
	s.Ready()

	defer context.AfterFunc(s.ctx, l.close)()
	err := l.accept(s.ctx, s.welcome)

	s.quit()
	notifySystemd("STOPPING=1")
	s.sessions.stopAll()
	s.clients.dismiss()
	s.workspaces.closeAll()
	s.background.Wait()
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
		if s.clients.idleFor(idleExit) && s.sessions.idleFor(retention) {
			s.quit()
		}
	}
}

// A quitter ends the supervisor when a watched path is removed or replaced.
type quitter func()

func (q quitter) Replaced([]string)  { q() }
func (quitter) Settled(string, bool) {}

var errShuttingDown = errors.New("the supervisor is shutting down")
