package session

import (
	"sync"
	"time"

	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/wire"
)

// settleDelay keeps chores from taking the processor from a short command.
const settleDelay = 10 * time.Millisecond

// identify notes what the request is for, as far as that is known.
func (s *Session) identify(project string) {
	s.logAttrs = s.request.Caller.Identify(project, abridge(s.request.Argv))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.project = project
}

func (s *Session) logNotice(notice string) {
	s.mu.Lock()
	project := s.project
	s.mu.Unlock()
	s.options.Log.Warn("notice", "project", printable.Text(project), "text", notice)
}

func (s *Session) withID() []any { return append([]any{"id", s.ID}, s.logAttrs...) }

// logStartSoon logs the start after settleDelay, or when now is called before that.
func (s *Session) logStartSoon() (now func()) {
	once := sync.OnceFunc(func() { s.options.Log.Info("start", s.withID()...) })
	timer := time.AfterFunc(settleDelay, once)
	return func() {
		timer.Stop()
		once()
	}
}

// logUnexecuted logs a failed launch that counts as an exit. The supervisor logs refusals.
func (s *Session) logUnexecuted(err error) {
	if status := ExitStatus(err); status != 0 {
		s.options.Log.Info("exit", append(s.logAttrs, "result", wire.ResultExitCode, "status", status, "reason", err)...)
	}
}

func (s *Session) logExit() {
	log, e, attrs := s.options.Log, s.exit, s.withID()
	if s.err != nil {
		log.Error("exit", append(attrs, "result", "failed", "reason", s.err)...)
		return
	}
	attrs = append(attrs, "result", e.Result, "status", e.Status(), "leftovers", e.Leftovers, "wallMs", *e.WallMs)
	if e.CPUMs != nil {
		attrs = append(attrs, "cpuMs", *e.CPUMs)
	}
	if e.PeakMemoryBytes != nil {
		attrs = append(attrs, "peakMemoryBytes", *e.PeakMemoryBytes)
	}
	if len(e.Notices) > 0 {
		attrs = append(attrs, "notices", e.Notices)
	}
	log.Info("exit", attrs...)
}
