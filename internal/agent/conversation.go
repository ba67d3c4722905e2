package agent

import (
	"context"
	"slices"
	"sync"

	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/session"
)

// A conversation is one of an agent's threads of work. It sees only its own sessions.
type conversation struct {
	name string
	// ctx ends, under the registry's lock, when the conversation is deleted or its agent leaves.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// launches lets dismiss wait for the launches that are under way.
	launches sync.WaitGroup

	// The rest is under the registry's lock.
	launching int
	sessions  []*session.Session // the oldest first
	// noticesDue are the sessions whose exit the agent wants to hear of.
	noticesDue map[*session.Session]bool
}

func newConversation(name string) *conversation {
	c := &conversation{name: name, noticesDue: map[*session.Session]bool{}}
	c.ctx, c.cancel = context.WithCancelCause(context.Background())
	return c
}

// A quota limits the PTYs of some conversations together.
type quota struct {
	limit         int
	conversations []*conversation
}

// quotas returns those that a conversation falls under, the narrower first. It needs the lock.
func (r *Registry) quotas(a *agent, c *conversation) []quota {
	if c.name == shellConversation {
		return nil
	}
	project := quota{limit: tools.MaxPerProject}
	for _, other := range r.byToken {
		for name, sibling := range other.conversations {
			if other.flags.Project == a.flags.Project && name != shellConversation {
				project.conversations = append(project.conversations, sibling)
			}
		}
	}
	return []quota{{tools.MaxPerConversation, []*conversation{c}}, project}
}

// launchIn runs launch within the conversation's quotas, and gives the conversation the
// session. The context that launch gets also ends with the conversation.
func (r *Registry) launchIn(ctx context.Context, a *agent, c *conversation, launch func(context.Context) (*session.Session, []string, error)) (*session.Session, []string, error) {
	if err := r.reserve(a, c); err != nil {
		return nil, nil, err
	}
	defer c.launches.Done()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(c.ctx, func() { cancel(context.Cause(c.ctx)) })()
	s, notices, err := launch(ctx)
	r.settle(a, c, s)
	return s, notices, err
}

// reserve counts only what runs. An ended session makes room in settle, once the launch
// has succeeded, so a spawn that is denied costs no output.
func (r *Registry) reserve(a *agent, c *conversation) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.ctx.Err() != nil {
		return context.Cause(c.ctx)
	}
	for _, q := range r.quotas(a, c) {
		taken := len(slices.DeleteFunc(r.sessionsOf(q.conversations...), (*session.Session).HasEnded))
		for _, other := range q.conversations {
			taken += other.launching
		}
		if taken >= q.limit {
			return tools.ErrLimit
		}
	}
	c.launching++
	c.launches.Add(1)
	return nil
}

// settle ends a reservation. Unless s is nil it adds s, and forgets the oldest ended
// sessions that are over a quota.
func (r *Registry) settle(a *agent, c *conversation, s *session.Session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.launching--; s == nil {
		return
	}
	c.sessions = append(r.sessionsOf(c), s)
	for _, q := range r.quotas(a, c) {
		all := r.sessionsOf(q.conversations...)
		ended := slices.DeleteFunc(slices.Clone(all), func(other *session.Session) bool { return other == s || !other.HasEnded() })
		for _, oldest := range ended[:min(max(len(all)-q.limit, 0), len(ended))] {
			r.sessions.Forget(oldest)
		}
	}
}

// sessionsOf returns the conversations' sessions, the oldest first, and drops those that
// the supervisor has forgotten. It needs the lock.
func (r *Registry) sessionsOf(conversations ...*conversation) (all []*session.Session) {
	for _, c := range conversations {
		c.sessions = slices.DeleteFunc(c.sessions, func(s *session.Session) bool { return !r.sessions.Knows(s) })
		all = append(all, c.sessions...)
	}
	slices.SortFunc(all, session.CompareAge)
	return all
}

func (r *Registry) list(conversations ...*conversation) []*session.Session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sessionsOf(conversations...)
}

// dismiss ends the conversations, and returns when their sessions are gone and forgotten.
// It waits for their own launches, and for nobody else's.
func (r *Registry) dismiss(cause error, conversations ...*conversation) {
	r.mu.Lock()
	for _, c := range conversations {
		c.cancel(cause)
	}
	r.mu.Unlock()
	stop := func() (stopped []*session.Session) {
		stopped = r.list(conversations...)
		for _, s := range stopped {
			s.StopBecause("its agent is gone")
		}
		return stopped
	}
	stop()
	for _, c := range conversations {
		c.launches.Wait()
	}
	for _, s := range stop() {
		<-s.Ended()
		r.sessions.Forget(s)
	}
}
