package session

import (
	"fmt"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/workspace"
	"opencode-pty-supervisor/sandbox"
)

// adopt takes on a lease, and protects the paths that appeared during the launch.
func (s *Session) adopt(lease *workspace.Lease) error {
	s.mu.Lock()
	s.lease = lease
	late := s.latePaths
	s.mu.Unlock()
	return lease.Protect(late)
}

// disown lets go of the lease of an attempt that failed.
func (s *Session) disown() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lease = nil
}

// protect guards paths now if there is a sandbox, and otherwise once there is.
func (s *Session) protect(paths []string) {
	s.mu.Lock()
	if !s.started {
		s.latePaths = append(s.latePaths, paths...)
	}
	lease := s.lease
	s.mu.Unlock()
	if lease == nil {
		return
	}
	if err := lease.Protect(paths); err != nil {
		s.stopUnprotected(err)
	}
}

func (s *Session) stopUnprotected(err error) {
	s.Notify(fmt.Sprintf("stopped, because a protection could not be restored: %v", err))
	s.Stop()
}

// A guardObserver tells a session what happens to its guards. It has its own pointer
// to the policy, since the session's changes if the launch has to try again.
type guardObserver struct {
	session *Session
	policy  *policy.Policy
}

func (o guardObserver) GuardLost(err error) { o.session.stopUnprotected(err) }

func (o guardObserver) GuardLapsed(path string, kind sandbox.GuardKind, written bool) {
	switch s, name := o.session, o.policy.Display(path); {
	case s.options.Placeholders.Has(path):
	case kind == sandbox.GuardHide:
		s.Notify(name + " was replaced on the host, and was visible to the session for a moment")
	case kind == sandbox.GuardFreeze && written, kind == sandbox.GuardPin:
		s.Notify("WARNING: " + name + " was replaced on the host, and changed again before its protection returned. The session could have done that: check it")
	}
}
