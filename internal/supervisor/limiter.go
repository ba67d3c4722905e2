package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/threads"
	"opencode-pty-supervisor/wire"
)

// A limiter knows which limits this host can enforce, and is honest about the rest.
type limiter struct {
	// tree is nil, and absent says why, if there is no cgroup to work in.
	tree   *cgroup.Tree
	absent error
	said   atomic.Bool
}

func openLimiter(ctx context.Context, config Config, where cgroup.Config) (*limiter, error) {
	threads.Reserve(blockingThreads)
	l := &limiter{}
	err := awaitPredecessor(ctx, config.Socket, func() bool {
		l.tree, l.absent = cgroup.Open(where)
		return !errors.Is(l.absent, cgroup.ErrBusy)
	})
	switch missing := cmp.Or(l.check(cgroup.Memory), l.check(cgroup.Pids)); {
	case err != nil:
		return nil, err
	case l.absent != nil && config.Cgroup != "":
		return nil, fmt.Errorf("--cgroup: %w", l.absent)
	case missing != nil && config.RequireLimits:
		l.close()
		return nil, fmt.Errorf("--require-limits: %w", missing)
	}
	return l, nil
}

// blockingThreads is how many may be inside system calls at once when no PID is left.
const blockingThreads = 16

func (l *limiter) close() {
	if l.tree != nil {
		_ = l.tree.Close()
	}
}

func (l *limiter) check(c cgroup.Controller) error {
	if l.tree == nil {
		return l.absent
	}
	return l.tree.Check(c)
}

// unenforced gives the cause and the fix for all that is missing.
func (l *limiter) unenforced() map[string]string {
	causes := map[string]string{}
	if l.absent != nil {
		causes["cgroup"] = l.absent.Error()
	}
	for _, c := range []cgroup.Controller{cgroup.Memory, cgroup.Pids, cgroup.CPU} {
		if err := l.check(c); err != nil {
			causes[string(c)] = err.Error()
		}
	}
	return causes
}

// protections returns what will be in force under a policy. A limit that the
// user asked for and cannot have is an error.
func (l *limiter) protections(p *policy.Policy) (wire.Protections, error) {
	in := wire.Protections{Namespaces: true, Seccomp: true, Cgroup: l.tree != nil}
	var refusal error
	enforced := func(c cgroup.Controller, set, asked bool) bool {
		err := l.check(c)
		if err != nil && asked {
			refusal = cmp.Or(refusal, fmt.Errorf("the %s limit that you asked for, by a flag or in config.toml, cannot be enforced: %w", c, err))
		} else if err != nil && set {
			in.Unenforced = append(in.Unenforced, string(c))
		}
		return err == nil
	}
	if enforced(cgroup.Memory, true, p.Memory.Asked) {
		in.MemoryBytes = p.Memory.Value
	}
	if enforced(cgroup.Pids, true, p.Pids.Asked) {
		in.Pids = p.Pids.Value
	}
	if enforced(cgroup.CPU, false, p.CPUs.Asked) {
		in.CPUs = p.CPUs.Value
	}
	return in, refusal
}

// sayOnce adds a notice about unenforced defaults, the first time that there are any.
func (l *limiter) sayOnce(notices []string, in wire.Protections) []string {
	if len(in.Unenforced) == 0 || l.said.Swap(true) {
		return notices
	}
	return append(slices.Clip(notices),
		fmt.Sprintf("sessions are contained, but have no %s limit on this host; `opty doctor` gives the cause and the fix", strings.Join(in.Unenforced, " or ")))
}

func limitsOf(in wire.Protections) cgroup.Limits {
	return cgroup.Limits{MemoryBytes: in.MemoryBytes, Pids: in.Pids, CPUs: in.CPUs}
}
