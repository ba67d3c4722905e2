package session

import (
	"fmt"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/workspace"
)

// adopt takes on a lease, and protects the paths that appeared during the launch.
func (s *Session) adopt(lease *workspace.Lease) {
	s.mu.Lock()
	s.lease = lease
	late := s.latePaths
	s.mu.Unlock()
	if len(late) > 0 {
		lease.Ward.Freeze(late)
	}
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
	if lease != nil {
		lease.Ward.Freeze(paths)
	}
}

// EarlierWarnings returns those that the user had not seen when the session began.
func (s *Session) EarlierWarnings() []string { return s.lease.Ward.Earlier }

// Dismiss records that the user has seen some of the session's notices.
func (s *Session) Dismiss(notices []string) { s.lease.Ward.Dismiss(notices) }

// A guardObserver tells a session what happens to its guards. It has its own pointer
// to the policy, since the session's changes if the launch has to try again.
type guardObserver struct {
	session *Session
	policy  *policy.Policy
}

func (o guardObserver) GuardLost(err error) {
	o.session.Notify(fmt.Sprintf("stopped, because a protection could not be restored: %v", err))
	o.session.Stop()
}

func (o guardObserver) Revealed(path string) {
	o.session.Notify(o.policy.Display(path) + " was replaced on the host, and was visible to the session for a moment")
}
