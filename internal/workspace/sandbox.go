package workspace

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
)

// removeTimeout bounds the wait for a cgroup's killed processes to go.
const removeTimeout = 15 * time.Second

// An Observer hears what the host does to the guards of a leased sandbox.
type Observer interface {
	// GuardLost says that a guard is off, and could not be put back.
	GuardLost(err error)
	// GuardLapsed says that a guard was off for a moment, because the host replaced its
	// path. Written says that the path was changed again before the guard returned.
	GuardLapsed(path string, kind sandbox.GuardKind, written bool)
}

// A blueprint is a plan, with the stored directories that its writable trees are mounted on.
type blueprint struct {
	plan     sandbox.Plan
	footings []string
}

// A Sandbox is a launcher, its cgroup, and the watch on its guards. It serves one
// session, and is a spare until then.
type Sandbox struct {
	blueprint

	// built is closed when the fields below are set, or err is.
	built    chan struct{}
	err      error
	Launcher *sandbox.Launcher
	// Group is nil on a host without cgroups.
	Group   *cgroup.Group
	watched *watch.Set

	mu     sync.Mutex
	guards []sandbox.Guard
	// observer is nil while the sandbox is a spare.
	observer Observer
}

func newSandbox(b blueprint) *Sandbox {
	return &Sandbox{blueprint: b, guards: slices.Clip(b.plan.Guards), built: make(chan struct{})}
}

func (s *Sandbox) build(options Options, in *sandbox.Workspace, limits cgroup.Limits) {
	defer close(s.built)
	cgroupDir := ""
	if options.Cgroups != nil {
		if s.Group, s.err = options.Cgroups.NewGroup(); s.err != nil {
			return
		}
		if s.err = s.Group.SetLimits(limits); s.err != nil {
			return
		}
		s.Group.Usage() // the first look at its files is the slow one
		cgroupDir = s.Group.Dir()
	}
	// The watch comes first. A path that the host is replacing can be missing during the build.
	s.watched = options.Watcher.NewSet(guardKeeper{s})
	if s.err = s.watched.Add(guardedPaths(s.plan.Guards)); s.err == nil {
		s.Launcher, s.err = in.NewLauncher(s.plan, cgroupDir)
	}
	if s.err == nil {
		s.err = s.watched.Add(s.footings) // the first build has made them
	}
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

func (s *Sandbox) isBuilt() bool {
	select {
	case <-s.built:
		return true
	default:
		return false
	}
}

func (s *Sandbox) await(ctx context.Context) error {
	select {
	case <-s.built:
		return s.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (s *Sandbox) observe(observer Observer) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observer = observer
}

// addGuards applies those of the guards whose paths have none yet.
func (s *Sandbox) addGuards(guards []sandbox.Guard) error {
	s.mu.Lock()
	before := len(s.guards)
	for _, g := range guards {
		if !slices.ContainsFunc(s.guards, func(old sandbox.Guard) bool { return old.Path == g.Path }) {
			s.guards = append(s.guards, g)
		}
	}
	guards = slices.Clone(s.guards[before:])
	s.mu.Unlock()
	if len(guards) == 0 {
		return nil
	}
	return errors.Join(s.watched.Add(guardedPaths(guards)), s.Launcher.Renew(guards))
}

// FlushGuards returns once the observer has heard of all that the host has done.
func (s *Sandbox) FlushGuards() { s.watched.Flush() }

// close ends whatever still runs in the sandbox, and removes it.
func (s *Sandbox) close() error {
	<-s.built
	if s.watched != nil {
		s.watched.Close()
	}
	if s.Launcher != nil {
		s.Launcher.Close()
	}
	if s.Group == nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), removeTimeout)
	defer cancel()
	return s.Group.Remove(ctx)
}

// A guardKeeper is a sandbox as the handler of its watch.
type guardKeeper struct{ *Sandbox }

// Replaced puts back the guards that the kernel dropped.
func (k guardKeeper) Replaced(paths []string) {
	if <-k.built; k.err != nil {
		return
	}
	slices.Sort(paths)
	k.mu.Lock()
	guards := slices.DeleteFunc(slices.Clone(k.guards), func(g sandbox.Guard) bool {
		_, replaced := slices.BinarySearch(paths, g.Path)
		return !replaced
	})
	k.mu.Unlock()
	if err := k.Launcher.Renew(guards); err != nil {
		k.mu.Lock()
		observer := k.observer
		k.mu.Unlock()
		if observer != nil {
			observer.GuardLost(err)
		}
	}
}

// Settled reports a guard that was off for a moment.
func (k guardKeeper) Settled(path string, written bool) {
	if observer, kind := k.about(path); observer != nil {
		observer.GuardLapsed(path, kind, written)
	}
}

// about returns the observer, and the kind of the topmost guard on a path. Without a guard
// there is nothing to tell, and no observer.
func (k guardKeeper) about(path string) (Observer, sandbox.GuardKind) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, g := range slices.Backward(k.guards) {
		if g.Path == path {
			return k.observer, g.Kind
		}
	}
	return nil, sandbox.GuardPin
}
