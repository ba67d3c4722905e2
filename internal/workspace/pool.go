// Package workspace gives a session its place to run: the namespaces that a project's
// sessions share, a sandbox in them, the network that it was granted, and a checkpoint.
//
//	Pool        pool.go       has a tenant for each project and profile in use
//	tenant      tenant.go     keeps their /tmp and grants, and at most one workspace
//	workspace   workspace.go  is the running namespaces, and keeps spare sandboxes
//	Sandbox     sandbox.go    is a launcher, its cgroup and the watch on its guards
//	guardPost   guards.go     puts guards back, and applies those of package keeper
//	Lease       lease.go      is a session's hold on all of these
//	roll        blame.go      finds the session that the network has refused
//	broker      remotes.go    serves the sessions that may use the project's remotes
//
// All projects share the pool's lock, so nothing waits under it.
package workspace

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/internal/workspace/recorder"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
)

const (
	// idleTimeout is how long an unused tenant keeps its /tmp and its grants.
	idleTimeout = 10 * time.Minute
	// maxIdleWorkspaces bounds the unused tenants that also keep their processes.
	maxIdleWorkspaces = 8
)

// Options are what a pool builds with. The caller keeps them open until Close.
type Options struct {
	Runtime *sandbox.Runtime
	// UID and GID are those that sessions see.
	UID, GID  int
	State     project.Dir
	Held      held.Options
	Recorders *recorder.Registry
	// Cgroups is nil on a host that gives us none.
	Cgroups *cgroup.Tree
	Watcher *watch.Watcher
	Mounts  *watch.Mounts
	Log     *slog.Logger
}

// facilities are what tenants, workspaces and sandboxes share. No field here points to one of those.
type facilities struct {
	Options
	standby *standby
	// background is the work that Close waits for.
	background sync.WaitGroup
}

// A Pool holds one supervisor's workspaces.
type Pool struct {
	facilities *facilities

	mu sync.Mutex
	// tenants are those that new sessions may join. A private one is not among them,
	// and ends with its one user.
	tenants map[key]*tenancy
}

// A tenancy is a tenant with the pool's bookkeeping, which is under the pool's lock.
type tenancy struct {
	*tenant
	users     int
	idleSince time.Time
	idleTimer *time.Timer
	// evicted says that the tenant has been told to give up its workspace.
	evicted bool
}

// NewPool returns an empty pool, and starts the workspace that stands by.
func NewPool(options Options) *Pool {
	return &Pool{facilities: &facilities{Options: options, standby: newStandby(options)}, tenants: map[key]*tenancy{}}
}

// Close ends every workspace. All leases must have been released.
func (p *Pool) Close() {
	p.CloseIdle("", "")
	p.facilities.background.Wait()
	p.facilities.standby.close()
}

// Settle brings the held paths and the warnings of a project and profile up to date, and
// shows running sessions the result.
func (p *Pool) Settle(ctx context.Context, policy *policy.Policy) error {
	t := p.join(policy, false)
	defer p.leave(t)
	return t.keeper.Settle(ctx, policy)
}

// SettleInUse does the same for each of a project's profiles that has sessions.
func (p *Pool) SettleInUse(ctx context.Context, project string) (err error) {
	for _, t := range p.tenantsOf(project) {
		err = errors.Join(err, t.keeper.Settle(ctx, nil))
	}
	return err
}

// tenantsOf returns those of a project, one for each profile that is in use.
func (p *Pool) tenantsOf(project string) []*tenancy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(p.tenants)), func(t *tenancy) bool { return t.key.project != project })
}

// find returns nil if the policy's project and profile are not in use.
func (p *Pool) find(policy *policy.Policy) *tenancy {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.tenants[keyOf(policy)]
}

// Storage returns where a project and profile have their home, and their /tmp if they have one now.
func (p *Pool) Storage(ctx context.Context, of *policy.Policy) (policy.Storage, error) {
	storage := policy.Storage{Home: p.facilities.State.Home(of.Project, of.Profile)}
	t := p.find(of)
	if t == nil {
		return storage, nil
	}
	if err := t.lock(ctx); err != nil {
		return storage, err
	}
	defer t.unlock()
	if t.storage != nil {
		storage.Tmp, storage.VarTmp = t.storage.Tmp, t.storage.VarTmp
	}
	return storage, nil
}

// Count returns how many workspaces new sessions could join.
func (p *Pool) Count() (count int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.tenants {
		if t.current.Load() != nil {
			count++
		}
	}
	return count
}

// CloseIdle ends the unused tenants of a project and profile, and waits for that. An empty name
// stands for every one.
func (p *Pool) CloseIdle(project, profile string) {
	p.closeIdle(func(t *tenancy) bool {
		return (project == "" || t.key.project == project) && (profile == "" || t.key.profile == profile)
	})
}

func (p *Pool) closeIdle(match func(*tenancy) bool) {
	var closed sync.WaitGroup
	p.mu.Lock()
	for key, t := range p.tenants {
		if t.users == 0 && match(t) {
			delete(p.tenants, key)
			t.idleTimer.Stop()
			closed.Add(1)
			p.facilities.background.Go(func() { defer closed.Done(); t.close() })
		}
	}
	p.mu.Unlock()
	closed.Wait()
}

// join returns the policy's tenant, to be given back by leave.
func (p *Pool) join(policy *policy.Policy, private bool) *tenancy {
	key := keyOf(policy)
	if private {
		return &tenancy{tenant: newTenant(p.facilities, key, true), users: 1}
	}
	p.mu.Lock()
	t, known := p.tenants[key]
	if !known {
		t = &tenancy{tenant: newTenant(p.facilities, key, false)}
		t.idleTimer = time.AfterFunc(idleTimeout, func() {
			p.closeIdle(func(idle *tenancy) bool { return idle == t && time.Since(t.idleSince) >= idleTimeout })
		})
		p.tenants[key] = t
	}
	t.users, t.evicted = t.users+1, false
	p.mu.Unlock()
	if !known {
		// If the project's directory was replaced, the old one's tenant still has the caches locked.
		p.closeIdle(func(old *tenancy) bool { return old.key.project == key.project && old.key.id != key.id })
	}
	return t
}

func (p *Pool) leave(t *tenancy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if t.users--; t.users > 0 {
		return
	}
	if t.private {
		p.facilities.background.Go(t.close)
		return
	}
	t.idleSince = time.Now()
	t.idleTimer.Reset(idleTimeout)
	if len(p.tenants) > maxIdleWorkspaces {
		p.evictOldest()
	}
}

// evictOldest needs the lock.
func (p *Pool) evictOldest() {
	var idle []*tenancy
	for _, t := range p.tenants {
		if t.users == 0 && !t.evicted && t.current.Load() != nil {
			idle = append(idle, t)
		}
	}
	if len(idle) <= maxIdleWorkspaces {
		return
	}
	oldest := slices.MinFunc(idle, func(a, b *tenancy) int { return a.idleSince.Compare(b.idleSince) })
	oldest.evicted = true
	p.facilities.background.Go(func() {
		oldest.evict(func() bool {
			p.mu.Lock()
			defer p.mu.Unlock()
			return oldest.evicted
		})
	})
}
