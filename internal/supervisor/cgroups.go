package supervisor

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/threads"
)

// blockingThreads is how many may be inside system calls at once when no PID is left.
const blockingThreads = 16

// openLimiter claims this supervisor's cgroup subtree, which is named after its socket.
// It goes on without one, unless the flags demand otherwise.
func openLimiter(ctx context.Context, config Config, owner *cgroup.Owner) (*session.Limiter, error) {
	threads.Reserve(blockingThreads)
	hash := sha256.Sum256([]byte(config.Socket))
	l := &session.Limiter{}
	err := awaitPredecessor(ctx, config.Socket, func() bool {
		l.Tree, l.Absent = cgroup.Open(cgroup.Config{Base: config.Cgroup, Name: fmt.Sprintf("opty-%x", hash[:8]), Owner: owner})
		return !errors.Is(l.Absent, cgroup.ErrBusy)
	})
	switch missing := cmp.Or(l.Check(cgroup.Memory), l.Check(cgroup.Pids)); {
	case err != nil:
		return nil, err
	case l.Absent != nil && config.Cgroup != "":
		return nil, fmt.Errorf("--cgroup: %w", l.Absent)
	case missing != nil && config.RequireLimits:
		closeLimiter(l)
		return nil, fmt.Errorf("--require-limits: %w", missing)
	}
	return l, nil
}

func closeLimiter(l *session.Limiter) {
	if l.Tree != nil {
		_ = l.Tree.Close()
	}
}
