package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/terminal/complaint"
	"opencode-pty-supervisor/internal/terminal/console"
	"opencode-pty-supervisor/internal/workspace"
	"opencode-pty-supervisor/sandbox"
	"opencode-pty-supervisor/wire"
)

const (
	stopTimeout = 15 * time.Second
	maxNotices  = 32
)

var errUnstoppable = fmt.Errorf("the session's processes did not end within %v of being killed; the kernel may be waiting on a device or a network file system", stopTimeout)

// A Session is one process tree in one sandbox. Its goroutine, run, owns it:
//
//	launching --> running --- the command exits, alone -------------------------+
//	                 |                                                          v
//	                 +-- time is up, Stop is called, --> ending: TERM, grace, --> ended
//	                     or the command leaves others    KILL
type Session struct {
	// These are set by Launch, and constant afterwards.
	ID     string
	Policy *policy.Policy
	// Console is nil with pipes. Their outer ends are in Stdio, for the client to take.
	Console *console.Console
	Stdio   sandbox.Stdio
	// ExtraPipes are the client's ends of those that it asked for, also for it to take.
	ExtraPipes []*os.File

	options     Options
	request     Request
	protections wire.Protections
	logAttrs    []any
	stops       *stops
	isShell     bool
	hints       hints
	complaints  complaint.Listener
	// launchTimer gives up a launch that has a time limit, and paused is how long that was stopped.
	launchTimer *time.Timer
	paused      time.Duration

	// ended is closed once the processes are gone, and exit or err is set.
	ended   chan struct{}
	endedAt time.Time
	exit    wire.Exit
	err     error

	// waiting ends when run should stop waiting for the processes.
	waiting context.Context
	giveUp  context.CancelCauseFunc

	mu sync.Mutex
	// lease is constant once the command has started. Until then, latePaths are those
	// to protect that the policy may have missed.
	lease     *workspace.Lease
	latePaths []string
	// started and exited say that the command was executed, and has exited.
	started, exited bool
	// cause is why the command was ended, if it was.
	cause   wire.Result
	ending  bool
	timers  []*time.Timer
	notices []string
	// project is for the log.
	project string
}

func newSession(options Options, request Request) *Session {
	s := &Session{options: options, request: request, stops: newStops(), ended: make(chan struct{})}
	s.isShell, s.complaints.Explain = policy.IsShell(request.Argv), s.explainOutput
	s.waiting, s.giveUp = context.WithCancelCause(context.Background())
	return s
}

// markStarted begins the time limit, and acts on a stop that came during the launch.
func (s *Session) markStarted() {
	s.mu.Lock()
	s.started, s.latePaths = true, nil
	if limit := s.request.TimeoutMs; limit > 0 {
		s.after(time.Until(s.request.Received.Add(milliseconds(limit)+s.paused)), func() { s.end(wire.ResultTimeout) })
	}
	cause := s.cause
	s.mu.Unlock()
	if cause != "" {
		s.end(cause)
	}
}

// run returns when the processes are gone, and the exit record is made.
func (s *Session) run() {
	var drained sync.WaitGroup
	if !s.request.Attached {
		drained.Go(func() { s.Pump(func([]byte) {}) })
	}
	outcome, err := s.await()
	if err != nil && !errors.Is(err, errUnstoppable) {
		s.lease.Launcher.Close() // the launcher has failed, so kill what is left before reporting that
	}
	if s.Console != nil {
		s.Console.End()
	}
	drained.Wait()
	s.exit, s.err = s.record(outcome, err)
	s.endedAt = time.Now()
}

// Pump gives the terminal's output to sink, until the session has ended.
func (s *Session) Pump(sink func([]byte)) {
	s.Console.Pump(func(output []byte) {
		s.lease.Ward.Stir()
		s.complaints.Scan(output)
		sink(output)
	})
	s.complaints.Flush()
}

// await returns when the last of the session's processes is gone.
func (s *Session) await() (sandbox.Outcome, error) {
	outcome, err := s.lease.Launcher.Wait(s.waiting)
	s.mu.Lock()
	s.exited = true
	s.mu.Unlock()
	if err == nil && outcome.Leftovers > 0 {
		outcome, err = s.endLeftovers()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	s.ending = true // there is nothing more to end
	for _, timer := range s.timers {
		timer.Stop()
	}
	s.giveUp(nil)
	return outcome, err
}

// Stop ends the session, and does not wait for that.
func (s *Session) Stop() { s.end(wire.ResultStopped) }

// StopBecause is Stop for when an attached client did not ask for it, and must be told.
func (s *Session) StopBecause(reason string) {
	s.mu.Lock()
	unexpected := s.request.Attached && s.cause == "" && !s.exited
	s.mu.Unlock()
	if unexpected {
		s.Notify("stopped, because " + reason)
	}
	s.Stop()
}

// end is the one way to end the processes of a session whose launcher works. It does not wait.
func (s *Session) end(cause wire.Result) {
	s.mu.Lock()
	if s.cause == "" && !s.exited {
		s.cause = cause
	}
	if s.ending || !s.started {
		s.mu.Unlock()
		return
	}
	s.ending = true
	s.after(s.Policy.Grace, func() {
		if s.lease.Group != nil {
			_ = s.lease.Group.Kill() // if this fails, the launcher's kill is enough
		}
		s.lease.Launcher.Kill()
	})
	s.after(stopTimeout, func() { s.giveUp(errUnstoppable) })
	s.mu.Unlock()
	s.lease.Launcher.Terminate()
}

// after needs the lock.
func (s *Session) after(d time.Duration, f func()) { s.timers = append(s.timers, time.AfterFunc(d, f)) }

// Notify keeps a sentence for the user, and logs it at once.
func (s *Session) Notify(notice string) {
	notice = printable.Text(notice)
	s.mu.Lock()
	isNew := len(s.notices) < maxNotices && !slices.Contains(s.notices, notice)
	if isNew {
		s.notices = append(s.notices, notice)
	}
	s.mu.Unlock()
	if isNew {
		s.logNotice(notice)
	}
}

// Ended is closed when the session's processes are gone, and Exit is ready.
func (s *Session) Ended() <-chan struct{} { return s.ended }

// HasEnded reports whether Ended is closed.
func (s *Session) HasEnded() bool {
	select {
	case <-s.ended:
		return true
	default:
		return false
	}
}

// Exit waits for the session's end. With an error, the record holds only notices and
// usage. It lacks the warnings that the user has seen since.
func (s *Session) Exit() (wire.Exit, error) {
	<-s.ended
	exit := s.exit
	exit.Notices = slices.DeleteFunc(slices.Clone(exit.Notices), s.lease.Ward.IsDismissed)
	if s.request.Attached { // its last output is read after its end, and its client has had some hints already
		exit.Notices = append(exit.Notices, s.hintTexts(Person, exit.Status() != 0)...)
	}
	return exit, s.err
}
