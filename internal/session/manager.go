// Package session runs one command, from its launch to its exit record.
//
//	launch.go   resolves the policy, leases a sandbox and starts the command
//	session.go  waits for the command, and is the one way to end it
//	job.go      stops and continues a client together with its command
//	record.go   writes the exit record
//	hints.go    says when the sandbox is the reason that something fails
//	queries.go  answers questions about a session, running or ended
//	table.go    counts the sessions, and finds them by ID
package session

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/workspace"
)

// Options are what sessions are made with.
type Options struct {
	Resolver    *policy.Resolver
	Pool        *workspace.Pool
	Limiter     *Limiter
	MaxSessions int
	Log         *slog.Logger
}

// A Manager launches sessions, and keeps them.
type Manager struct {
	options Options
	table
	// running counts the sessions' goroutines.
	running sync.WaitGroup

	agentDirs struct {
		sync.Mutex
		users map[string]int
	}
}

// NewManager returns a manager without sessions.
func NewManager(options Options) *Manager {
	m := &Manager{options: options, table: table{slots: map[*Session]bool{}, byID: map[string]*Session{}}}
	m.agentDirs.users = map[string]int{}
	return m
}

// Close refuses new sessions, stops the others and waits for their end.
func (m *Manager) Close() {
	for _, s := range m.closeSlots() {
		s.StopBecause("the supervisor is shutting down")
	}
	m.occupied.Wait()
	m.running.Wait()
}

// Resolve returns the policy that a session would get.
func (m *Manager) Resolve(dir Workdir, flags api.Flags, environ []string) (*policy.Policy, error) {
	return m.options.Resolver.Resolve(m.policyRequest(dir, flags, environ))
}

// Storage returns where the sessions with a policy have their home, and their /tmp if they have one now.
func (m *Manager) Storage(ctx context.Context, p *policy.Policy) (policy.Storage, error) {
	return m.options.Pool.Storage(ctx, p)
}

func (m *Manager) policyRequest(dir Workdir, flags api.Flags, environ []string) policy.Request {
	m.agentDirs.Lock()
	defer m.agentDirs.Unlock()
	return policy.Request{Dir: dir.Path, ReadOnlyDir: dir.ReadOnlyDir, Flags: flags, Environ: environ, AgentDirs: slices.Sorted(maps.Keys(m.agentDirs.users))}
}

// AddAgentDir says that an agent works in dir, until remove is called. Later sessions
// get the settings protected that the agent reads from there upwards.
func (m *Manager) AddAgentDir(dir string) (remove func()) {
	m.agentDirs.Lock()
	defer m.agentDirs.Unlock()
	m.agentDirs.users[dir]++
	return func() {
		m.agentDirs.Lock()
		defer m.agentDirs.Unlock()
		if m.agentDirs.users[dir]--; m.agentDirs.users[dir] == 0 {
			delete(m.agentDirs.users, dir)
		}
	}
}

// Protect guards paths that have just appeared, in the sessions that run or are being
// launched. A launch that begins later finds them by itself.
func (m *Manager) Protect(paths []string) {
	for _, s := range m.occupants() {
		s.protect(paths)
	}
}
