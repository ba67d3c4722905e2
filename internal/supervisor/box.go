package supervisor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/watch"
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

	session atomic.Pointer[session]

	mu     sync.Mutex
	guards []sandbox.Guard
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

// mustHold stops a session that is without one of its protections.
func (b *box) mustHold(err error) {
	if s := b.session.Load(); err != nil && s != nil {
		s.notify(fmt.Sprintf("stopped, because a protection could not be restored: %v", err))
		s.stop()
	}
}

// Settled reports what a session may have done while a guard was off.
func (b *box) Settled(path string, written bool) {
	s := b.session.Load()
	if s == nil || s.standIns.Has(path) {
		return
	}
	b.mu.Lock()
	kind := sandbox.GuardPin
	for _, g := range b.guards {
		if g.Path == path {
			kind = g.Kind
		}
	}
	b.mu.Unlock()
	switch name := s.policy.Display(path); {
	case kind == sandbox.GuardHide:
		s.notify(name + " was replaced on the host, and was visible to the session for a moment")
	case kind == sandbox.GuardFreeze && written, kind == sandbox.GuardPin:
		s.notify("WARNING: " + name + " was replaced on the host, and changed again before its protection returned. The session could have done that: check it")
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
