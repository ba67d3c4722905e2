// Package agent serves coding agents: it knows which are registered, runs the five
// tools for them, and ends their sessions when they leave.
//
//	registry.go      an agent, from Register to Leave
//	conversation.go  whose sessions are whose, and how many each may have
//	files.go         what its own file tools may read and write
//	placeholders.go  the names that sessions must not create
//	routed.go        what must hold before `opty agent` starts one
//	tools.go         the five tools
package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/internal/roster"
	"opencode-pty-supervisor/internal/session"
)

// shellConversation has what an agent runs other than through the tools. JSON cannot
// spell its name, so no client can claim it.
const shellConversation = "\xff"

var errUnregistered = errors.New("this agent is not registered with the supervisor, which may have restarted")

// A Registry holds the agents that are registered with a supervisor.
type Registry struct {
	sessions     *session.Manager
	placeholders placeholder.Keeper
	host         policy.Host
	held         held.Options

	// mu also guards the agents' conversations. Nothing waits under it.
	mu      sync.Mutex
	byToken map[string]*agent
}

// An agent is a process that has registered.
type agent struct {
	row     roster.Agent
	flags   api.Flags
	environ []string
	dir     session.Workdir
	// realPaths maps the paths of flags.RO and flags.RW to where they led when the agent registered.
	realPaths map[string]string
	places    policy.OwnPlaces
	notify    func(api.Event)
	// release gives up what Register set up for the agent.
	release func()
	// checked says that its settings have passed CheckSettings.
	checked atomic.Bool

	conversations map[string]*conversation
}

// NewRegistry returns a registry without agents.
func NewRegistry(sessions *session.Manager, placeholders placeholder.Keeper, host policy.Host, held held.Options) *Registry {
	return &Registry{sessions: sessions, placeholders: placeholders, host: host, held: held, byToken: map[string]*agent{}}
}

// Register adds an agent that works in dir, until Leave is called with the reply's
// token. Notify is given the exit notices that the agent asks for.
func (r *Registry) Register(dir session.Workdir, params api.Register, notify func(api.Event)) (api.Registered, error) {
	row, known := roster.Find(cmp.Or(params.Agent, roster.Unnamed))
	if !known {
		return api.Registered{}, fmt.Errorf("the supervisor knows no agent %.40q", params.Agent)
	}
	p, err := r.sessions.Resolve(dir, params.Flags, params.Environ)
	if err != nil {
		return api.Registered{}, err
	}
	a := &agent{row: row, flags: params.Flags, environ: params.Environ, dir: dir, realPaths: map[string]string{}, notify: notify, conversations: map[string]*conversation{}}
	a.flags.Project = p.Project
	if a.places, err = pinPlaces(p, params.FilePlaces); err != nil {
		return api.Registered{}, err
	}
	for _, path := range slices.Concat(a.flags.RO, a.flags.RW) {
		a.realPaths[path], _ = filepath.EvalSymlinks(path)
	}
	reply := api.Registered{Token: rand.Text(), Project: p.Project, Notices: printable.Texts(p.Warnings), RoutesShell: !p.Unrouted[row.Name]}
	removeDir := r.sessions.AddAgentDir(dir.Path)
	if a.release = removeDir; params.Placeholders {
		hold, paths, err := r.holdPlaceholders(p, dir.Path, row)
		if err != nil {
			removeDir()
			return api.Registered{}, err
		}
		a.release = func() {
			if a.checked.Load() {
				r.vouchFor(paths)
			}
			hold.Release()
			removeDir()
		}
		if params.Agent != "" {
			reply.StateDir, reply.Guarded = r.host.StateDir, paths
		}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.byToken[reply.Token] = a
	return reply, nil
}

// Leave ends an agent's sessions, and only then removes its placeholders.
func (r *Registry) Leave(token string) {
	r.mu.Lock()
	a := r.byToken[token]
	delete(r.byToken, token)
	conversations := slices.Collect(maps.Values(a.conversations))
	r.mu.Unlock()
	r.dismiss(errUnregistered, conversations...)
	a.release()
}

// Forget ends and forgets a conversation's sessions, and refuses it any more.
func (r *Registry) Forget(forget api.Forget) error {
	_, c, err := r.find(forget.Token, forget.Conversation)
	if err == nil {
		r.dismiss(tools.ErrDeleted, c)
	}
	return err
}

// Launch starts a session of the agent's own shell tool, which ends with the agent.
func (r *Registry) Launch(ctx context.Context, request session.Request) (*session.Session, []string, error) {
	a, c, err := r.find(request.AgentToken, shellConversation)
	if err != nil {
		return nil, nil, err
	}
	return r.launchIn(ctx, a, c, func(ctx context.Context) (*session.Session, []string, error) {
		return r.sessions.Launch(ctx, a.restrict(request))
	})
}

// find returns an agent and one of its conversations, which comes into being on first use.
func (r *Registry) find(token, name string) (*agent, *conversation, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	a := r.byToken[token]
	if a == nil {
		return nil, nil, errUnregistered
	}
	if a.conversations[name] == nil {
		a.conversations[name] = newConversation(name)
	}
	return a, a.conversations[name], nil
}

// policyOf returns an agent, and the policy that its commands would get now.
func (r *Registry) policyOf(token string) (*agent, *policy.Policy, error) {
	a, _, err := r.find(token, shellConversation)
	if err != nil {
		return nil, nil, err
	}
	p, err := r.sessions.Resolve(a.dir, a.currentFlags(), a.environ)
	return a, p, err
}

// restrict makes a request inherit the agent's read-only directory. Otherwise a tool
// call could get write access by choosing another workdir. It also adds the agent's environment.
func (a *agent) restrict(request session.Request) session.Request {
	request.ReadOnlyDir, request.AgentEnviron = a.dir.ReadOnlyDir, a.environ
	return request
}

// currentFlags leaves out a path that has since gone, or leads elsewhere. If that was read-only,
// a writable tree around it goes too.
func (a *agent) currentFlags() api.Flags {
	flags := a.flags
	isLost := func(path string) bool {
		now, err := filepath.EvalSymlinks(path)
		return err != nil || now != a.realPaths[path]
	}
	flags.RW = slices.DeleteFunc(slices.Clone(flags.RW), func(tree string) bool {
		return isLost(tree) || slices.ContainsFunc(flags.RO, func(path string) bool { return strings.HasPrefix(path, tree+"/") && isLost(path) })
	})
	flags.RO = slices.DeleteFunc(slices.Clone(flags.RO), isLost)
	return flags
}
