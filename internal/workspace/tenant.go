package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/workspace/keeper"
	"opencode-pty-supervisor/sandbox"
)

// A key names a tenant. Another directory at the same path is another project.
type key struct {
	project, profile string
	id               sandbox.FileID
}

func keyOf(p *policy.Policy) key { return key{p.Project, p.Profile, p.ProjectID} }

// A tenant is a project and profile that is in use. It has what must outlast a
// workspace that is evicted or dies: /tmp, the grants that the user made, and a keeper.
type tenant struct {
	*facilities
	key     key
	private bool
	keeper  *keeper.Keeper
	said    said

	// turn is a lock that a launch can stop waiting for. It guards the fields below,
	// except that current, granted and remotes may be read without it.
	turn    chan struct{}
	current atomic.Pointer[workspace]
	dir     *os.File // keeps the project's inode number from being reused
	storage *project.Storage
	// repairs counts the times that stored directories were replaced, which outdates the spares.
	repairs int
	// granted is what `opty allow` and `opty publish` have given.
	granted atomic.Pointer[netrule.Grant]
	// remotes is the gitremote.Level that `opty allow` has given.
	remotes atomic.Uint32
	// notices are for the next session.
	notices []string
}

func newTenant(f *facilities, key key, private bool) *tenant {
	heldChanged := func() { f.Recorders.HeldChanged(key.project) }
	k := keeper.New(keeper.Options{Held: f.Held, Watcher: f.Watcher, Log: f.Log, HeldChanged: heldChanged}, key.project, key.profile, private)
	t := &tenant{facilities: f, key: key, private: private, keeper: k, turn: make(chan struct{}, 1)}
	t.granted.Store(&netrule.Grant{})
	return t
}

func (t *tenant) lock(ctx context.Context) error {
	select {
	case t.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t *tenant) unlock() { <-t.turn }

// A site is all that a sandbox is built from.
type site struct {
	workspace *workspace
	storage   *project.Storage
	blueprint
	kept keeper.Plan
	// notices are for the user.
	notices []string
}

// prepare returns the site for a policy, and first heals the state that it is made of.
func (t *tenant) prepare(ctx context.Context, p *policy.Policy, hasRemotes bool) (site, error) {
	if err := t.lock(ctx); err != nil {
		return site{}, err
	}
	defer t.unlock()
	// A new project's copies are made while its workspace and overlays are.
	keep := sync.OnceValues(func() (keeper.Plan, error) { return t.keeper.Plan(ctx, p) })
	if t.current.Load() == nil {
		t.background.Go(func() { _, _ = keep() })
	}
	w, err := t.open(ctx, p)
	if err != nil {
		return site{}, err
	}
	points := p.HomePaths()
	claim := t.storage.Claim(points)
	replaced, err := t.storage.Mend(ctx, points)
	if w.overlays.dropDamaged() || replaced || claim.Changed {
		t.repairs++
	}
	if err == nil && (hasRemotes || t.allowedRemotes() != gitremote.None) {
		err = t.routeRemotes(w, true)
	}
	var caches map[string]string
	if err == nil {
		var unshared []string
		caches, unshared = w.overlays.mount(w.process, p.Caches, t.storage.Caches)
		t.notices = append(t.notices, unshared...)
	}
	kept, keepErr := keep()
	if err = cmp.Or(err, keepErr); err != nil {
		claim.Release()
		return site{}, err
	}
	stored := policy.Storage{Home: t.storage.Home, Tmp: t.storage.Tmp, VarTmp: t.storage.VarTmp, Remotes: t.storage.Remotes, Caches: caches, Guards: kept.Guards, Mounts: kept.Mounts}
	plan := p.Plan(stored)
	plan.Epoch = t.Mounts.Epoch() + t.repairs
	notices := slices.Concat(t.notices, kept.Notices)
	t.notices = nil
	return site{w, t.storage, blueprint{plan, p.Footings(stored), claim}, kept, notices}, nil
}

// open returns a live workspace that has the policy's routes. It needs the lock.
func (t *tenant) open(ctx context.Context, p *policy.Policy) (w *workspace, err error) {
	if w = t.current.Load(); w == nil || w.isDead() {
		t.closeWorkspace()
		if w, err = t.start(ctx); err != nil {
			return nil, err
		}
		t.current.Store(w)
	}
	w.gateway.SetRoutes(p.Routes)
	return w, nil
}

// start makes a workspace, and gives it the grants that earlier ones had.
func (t *tenant) start(ctx context.Context) (*workspace, error) {
	var storageErr error
	var stored sync.WaitGroup
	stored.Go(func() { storageErr = t.openStorage(ctx) })
	namespaces, err := t.standby.take()
	if stored.Wait(); err != nil {
		return nil, err
	}
	w := newWorkspace(t.facilities, namespaces, t.key.project, !t.private)
	earlier := *t.granted.Load()
	if err = storageErr; err == nil {
		err = t.replaceGrant(w, netrule.Grant{Allow: earlier.Allow})
	}
	if err != nil {
		w.close()
		return nil, err
	}
	for _, port := range earlier.Publish {
		if err := t.replaceGrant(w, netrule.Grant{Allow: earlier.Allow, Publish: union(t.granted.Load().Publish, []uint16{port})}); err != nil {
			t.notices = append(t.notices, fmt.Sprintf("port %d is no longer published: %v", port, err))
		}
	}
	return w, nil
}

func (t *tenant) openStorage(ctx context.Context) (err error) {
	if t.dir == nil {
		if t.dir, err = os.OpenFile(t.key.project, unix.O_PATH, 0); err != nil {
			return fmt.Errorf("%w: %w", sandbox.ErrStale, err)
		}
	}
	if t.storage == nil {
		t.storage, err = t.State.Open(ctx, t.key.project, t.key.profile, t.private)
	}
	return err
}

// evict ends the workspace, if that is still wanted once it is our turn. A workspace
// that holds a port of the host stays, or another program could take the port.
func (t *tenant) evict(wanted func() bool) {
	_ = t.lock(context.Background())
	defer t.unlock()
	if len(t.granted.Load().Publish) == 0 && wanted() {
		t.closeWorkspace()
	}
}

// closeWorkspace needs the lock.
func (t *tenant) closeWorkspace() {
	if w := t.current.Swap(nil); w != nil {
		w.close()
	}
}

// close ends a tenant that nobody can join any more.
func (t *tenant) close() {
	_ = t.lock(context.Background())
	defer t.unlock()
	t.closeWorkspace()
	t.keeper.Close()
	if t.storage != nil {
		t.storage.Close()
	}
	_ = t.dir.Close()
}
