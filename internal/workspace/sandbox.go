package workspace

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/workspace/keeper"
	"opencode-pty-supervisor/internal/workspace/network"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
)

// removeTimeout bounds the wait for a cgroup's killed processes to go.
const removeTimeout = 15 * time.Second

// An Observer hears what the host does to the guards of a leased sandbox, and what that is refused.
type Observer interface {
	// GuardLost says that a guard is off, and could not be put back.
	GuardLost(err error)
	// Revealed says that a hidden path was visible for a moment, because the host replaced it.
	Revealed(path string)
	// Denied says that the network has refused the session something. Argv is that of the process, if known.
	Denied(d network.Denial, argv []string)
}

// A blueprint is a plan, with the stored directories that its writable trees are mounted on, and
// the claim on its mount points in the home.
type blueprint struct {
	plan     sandbox.Plan
	footings []string
	claim    *project.Claim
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

	// renewing keeps a guard that is put back from undoing a newer one.
	renewing sync.Mutex

	mu     sync.Mutex
	guards []sandbox.Guard
	// observer and ward are nil while the sandbox is a spare.
	observer Observer
	ward     *keeper.Ward
	// lost is why a guard of the leased sandbox is off.
	lost error
}

func newSandbox(b blueprint) *Sandbox {
	return &Sandbox{blueprint: b, guards: slices.Clip(b.plan.Guards), built: make(chan struct{})}
}

func (s *Sandbox) build(options Options, in *sandbox.Workspace, limits cgroup.Limits) {
	defer close(s.built)
	end, claimed := s.claim.BeginBuild()
	defer end()
	if !claimed {
		s.err = fmt.Errorf("%w: a mount point in the home has been removed", sandbox.ErrStale)
		return
	}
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
	s.watched = options.Watcher.NewSet(guardPost{s})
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

func (s *Sandbox) observe(observer Observer, ward *keeper.Ward) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observer, s.ward = observer, ward
}

// close ends whatever still runs in the sandbox, and removes it.
func (s *Sandbox) close() error {
	<-s.built
	if s.watched != nil {
		defer s.watched.Close() // by then the next spare shares the watches, which spares the kernel their removal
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
