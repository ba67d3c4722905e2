package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
)

// A box is one sandbox: a launcher, its cgroup, and the watch on its guards. It
// serves one session, and is a spare until then.
type box struct {
	plan sandbox.Plan

	// built is closed when the fields below are set, or err is.
	built    chan struct{}
	err      error
	launcher *sandbox.Launcher
	group    *cgroup.Group // nil without a cgroup tree
	watched  *watch.Set

	mu     sync.Mutex
	guards []sandbox.Guard
	// observer is nil while the box is a spare.
	observer observer
}

// An observer hears what happens to the guards of a box.
type observer interface {
	guardLost(err error)
	guardLapsed(path string, kind sandbox.GuardKind, written bool)
}

func (b *box) observe(o observer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.observer = o
}

func newBox(plan sandbox.Plan) *box {
	return &box{plan: plan, guards: slices.Clip(plan.Guards), built: make(chan struct{})}
}

var errOldMounts = fmt.Errorf("%w: the host's mounts have changed since the workspace began", sandbox.ErrStale)

func (b *box) build(w *workspace, limits cgroup.Limits) {
	defer close(b.built)
	if b.plan.Epoch != w.bornIn && !w.sandbox.HasCurrentMounts(b.plan) {
		b.err = errOldMounts
		return
	}
	cgroupDir := ""
	if tree := w.limits.tree; tree != nil {
		if b.group, b.err = tree.NewGroup(); b.err != nil {
			return
		}
		if b.err = b.group.SetLimits(limits); b.err != nil {
			return
		}
		b.group.Usage() // the first look at its files is the slow one
		cgroupDir = b.group.Dir()
	}
	if b.launcher, b.err = w.sandbox.NewLauncher(b.plan, cgroupDir); b.err != nil {
		return
	}
	// What is replaced before this is caught by the launcher when it starts.
	b.watched = w.watcher.NewSet(b)
	b.err = b.watched.Add(guardedPaths(b.plan.Guards))
}

// guardedPaths leaves out the kernel's own files, which nothing can replace.
func guardedPaths(guards []sandbox.Guard) (paths []string) {
	for _, g := range guards {
		if g.ID != (sandbox.FileID{}) {
			paths = append(paths, g.Path)
		}
	}
	return paths
}

func (b *box) isBuilt() bool {
	select {
	case <-b.built:
		return true
	default:
		return false
	}
}

// Replaced puts back the guards that the kernel dropped.
func (b *box) Replaced(paths []string) {
	b.mu.Lock()
	guards := slices.DeleteFunc(slices.Clone(b.guards), func(g sandbox.Guard) bool { return !slices.Contains(paths, g.Path) })
	b.mu.Unlock()
	b.mustHold(b.launcher.Renew(guards))
}

// extend adds guards to a running session.
func (b *box) extend(guards []sandbox.Guard) {
	b.mu.Lock()
	guards = slices.DeleteFunc(guards, func(g sandbox.Guard) bool {
		return slices.ContainsFunc(b.guards, func(old sandbox.Guard) bool { return old.Path == g.Path })
	})
	b.guards = append(b.guards, guards...)
	b.mu.Unlock()
	if len(guards) > 0 {
		b.mustHold(errors.Join(b.watched.Add(guardedPaths(guards)), b.launcher.Renew(guards)))
	}
}

// mustHold reports a guard that could not be put back.
func (b *box) mustHold(err error) {
	b.mu.Lock()
	observer := b.observer
	b.mu.Unlock()
	if err != nil && observer != nil {
		observer.guardLost(err)
	}
}

// Settled reports a guard that was off for a moment.
func (b *box) Settled(path string, written bool) {
	b.mu.Lock()
	observer, kind := b.observer, sandbox.GuardPin
	for _, g := range b.guards {
		if g.Path == path {
			kind = g.Kind
		}
	}
	b.mu.Unlock()
	if observer != nil {
		observer.guardLapsed(path, kind, written)
	}
}

// close ends whatever still runs in the box, and removes it.
func (b *box) close() error {
	<-b.built
	if b.watched != nil {
		b.watched.Close()
	}
	if b.launcher != nil {
		b.launcher.Close()
	}
	if b.group == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	return b.group.Remove(ctx)
}
