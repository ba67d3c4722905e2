package session

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/terminal/complaint"
	"opencode-pty-supervisor/internal/workspace"
	"opencode-pty-supervisor/internal/workspace/network"
)

// A hint says that the sandbox is the reason for something, and how to change that. It comes from
// the gateway or from a complaint in the output, is logged, and is then kept here for all who ask.

const (
	// maxHints bounds those that are kept, and maxUnheard those that one listener is given at once.
	maxHints, maxUnheard = 256, 8
	// repeatAfter is when a name is hinted at again for a command that succeeds.
	repeatAfter = 10 * time.Minute
)

// A Listener is a kind of reader. Each is given a hint once.
type Listener uint8

// The listeners.
const (
	Person Listener = 1 << iota
	Model
)

type hint struct {
	topic, text string
	heard       Listener
	// stale says that an earlier command has been told. This one is told only if it fails.
	stale bool
}

type hints struct {
	mu   sync.Mutex
	list []hint
	// more is closed when one is added.
	more chan struct{}
}

func (h *hints) has(topic string) bool {
	return slices.ContainsFunc(h.list, func(old hint) bool { return old.topic == topic })
}

// addHint calls word only for a new topic.
func (s *Session) addHint(topic string, word func() (text string, stale bool)) {
	h := &s.hints
	h.mu.Lock()
	if h.has(topic) || len(h.list) >= maxHints {
		h.mu.Unlock()
		return
	}
	text, stale := word()
	if h.list = append(h.list, hint{topic: topic, text: printable.Text(text), stale: stale}); h.more != nil && !stale {
		close(h.more)
		h.more = nil
	}
	h.mu.Unlock()
	if !stale {
		s.logNotice(printable.Text(text))
	}
}

// Denied implements workspace.Observer.
func (o guardObserver) Denied(d network.Denial, argv []string) {
	s := o.session
	s.mu.Lock()
	lease := s.lease
	s.mu.Unlock()
	if lease == nil { // the command has yet to start
		return
	}
	topic := fmt.Sprint(d.Host, ":", d.Port, d.Reason)
	s.addHint(topic, func() (string, bool) {
		isNews := lease.IsNews(topic, repeatAfter)
		// Nothing shows whether a shell's command has failed, and a background session tells only who asks.
		return d.Hint(argv, o.policy.AllowCommand), !isNews && s.request.Attached && !s.isShell
	})
}

// explainOutput is given the complaints on the session's terminal.
func (s *Session) explainOutput(lines []string) {
	s.lease.FlushDenials()
	for _, d := range claimed(s.lease.Denials(s.request.Received), lines) {
		guardObserver{s, s.Policy}.Denied(d, nil)
	}
	for _, text := range s.options.Pool.Hints(s.Policy, lines, s.request.Received) {
		s.addHint(text, func() (string, bool) { return text, false })
	}
}

// claimed returns the refused connections that the lines complain of.
func claimed(denials []network.Denial, lines []string) []network.Denial {
	return slices.DeleteFunc(denials, func(d network.Denial) bool {
		return d.Port == 0 || !slices.ContainsFunc(lines, func(line string) bool {
			return complaint.KindOf(line) == complaint.Unreachable && d.IsMentioned(line)
		})
	})
}

// Explain gives the hints for the complaints that a client has found in its pipes since a time.
func (m *Manager) Explain(p *policy.Policy, lines []string, since time.Time) []string {
	hints := m.options.Pool.Hints(p, lines, since)
	for _, d := range claimed(m.options.Pool.Denials(p), lines) {
		if !d.Last.Before(since) {
			hints = append(hints, d.Hint(nil, p.AllowCommand))
		}
	}
	for _, hint := range hints {
		m.options.Log.Warn("notice", "project", printable.Text(p.Project), "text", hint)
	}
	return hints
}

// hintTexts returns those that none of some listeners has heard, the latest if there are many.
func (s *Session) hintTexts(unheardBy Listener, withStale bool) (texts []string) {
	s.hints.mu.Lock()
	defer s.hints.mu.Unlock()
	for _, h := range s.hints.list {
		if h.heard&unheardBy == 0 && (withStale || !h.stale) {
			texts = append(texts, h.text)
		}
	}
	if len(texts) > maxUnheard {
		return append(texts[len(texts)-maxUnheard:], fmt.Sprintf("%d earlier hints are in the supervisor's log; `opty denials` lists what was blocked", len(texts)-maxUnheard))
	}
	return texts
}

// Hear takes the hints that a listener has heard out of some notices, and marks the others as heard.
func (s *Session) Hear(listener Listener, notices []string) []string {
	s.hints.mu.Lock()
	defer s.hints.mu.Unlock()
	notices = slices.DeleteFunc(slices.Clone(notices), func(notice string) bool {
		return slices.ContainsFunc(s.hints.list, func(h hint) bool { return h.text == notice && h.heard&listener != 0 })
	})
	for i, h := range s.hints.list {
		if !h.stale || slices.Contains(notices, h.text) {
			s.hints.list[i].heard |= listener
		}
	}
	return notices
}

// Hints returns those that no person has been given. With wait, it returns only once there is
// one, or the session has ended; the rest are then in its exit record.
func (s *Session) Hints(ctx context.Context, wait bool) ([]string, error) {
	if !wait {
		s.catchUpHints()
	}
	for {
		s.hints.mu.Lock()
		if s.hints.more == nil {
			s.hints.more = make(chan struct{})
		}
		more := s.hints.more
		s.hints.mu.Unlock()
		if wait && s.HasEnded() {
			return []string{}, nil
		}
		if texts := s.hintTexts(Person, false); len(texts) > 0 || !wait {
			return append([]string{}, s.Hear(Person, texts)...), nil
		}
		select {
		case <-more:
		case <-s.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// catchUpHints returns once there is a hint for all that has happened so far.
func (s *Session) catchUpHints() {
	if !s.HasEnded() {
		s.lease.FlushDenials()
		s.complaints.Flush()
	}
}

// standingHints returns those that hold for every session like this one, and that the tenant's have not been given.
func standingHints(p *policy.Policy, lease *workspace.Lease) []string {
	const forever = 1<<63 - 1
	hints := slices.Clone(p.Once)
	for _, name := range slices.Sorted(slices.Values(lease.Lingering())) {
		hints = append(hints, "~/"+name+" is empty here, and not the host's: only another session, which is running, has been given that")
	}
	return slices.DeleteFunc(hints, func(hint string) bool { return !lease.IsNews(hint, forever) })
}

// withExecHint adds to the error of a command that was not found.
func withExecHint(err error, p *policy.Policy, argv []string) error {
	if ExitStatus(err) != 127 {
		return err
	}
	if hint := p.ExecHint(argv); hint != "" {
		return fmt.Errorf("%w; %s", err, strings.TrimSpace(hint))
	}
	return err
}
