package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/terminal"
	"opencode-pty-supervisor/internal/workspace/network"
	"opencode-pty-supervisor/wire"
)

// Describe says how the session stands now.
func (s *Session) Describe() api.Session {
	d := api.Session{
		ID: s.ID, Status: api.Running, Started: s.request.Received,
		Project: s.Policy.Project, Profile: s.Policy.Profile, Command: s.request.Argv, Title: s.request.Title, Owner: s.request.Owner,
	}
	ended := s.HasEnded()
	if s.Console != nil {
		d.TotalLines, _ = s.Console.Summary()
	}
	s.mu.Lock()
	killed := s.cause != ""
	s.mu.Unlock()
	if !ended {
		if killed {
			d.Status = api.Killing
		}
		signal, _ := s.stops.get()
		if d.Stopped = signal != 0; s.lease.Group != nil {
			usage := s.lease.Group.Usage()
			d.CPUMs, d.MemoryBytes = inMilliseconds(usage.CPU), usage.MemoryBytes
		}
		processes := s.lease.Launcher.Processes()
		if d.MemoryBytes == nil {
			cpu, memory := procUsage(processes)
			d.CPUMs, d.MemoryBytes = cmp.Or(d.CPUMs, cpu), memory
		}
		d.Ports, d.Published = network.ListeningPorts(processes), s.lease.Published()
		s.lease.Ward.CatchUp()
		s.catchUpHints()
		d.Notices = append(s.fileNotices(), s.hintTexts(0, false)...)
		return d
	}

	exit, _ := s.Exit()
	d.Status, d.Notices, d.CPUMs, d.MemoryBytes = api.Exited, exit.Notices, exit.CPUMs, exit.PeakMemoryBytes
	if killed || s.err != nil || s.exit.Result == wire.ResultOOMKill {
		d.Status = api.Killed
	}
	if s.err != nil {
		d.ExitCode, d.Error = new(125), s.err.Error()
	} else {
		d.ExitCode, d.TimedOut, d.Exit = new(s.exit.Status()), s.exit.Result == wire.ResultTimeout, &s.exit
	}
	return d
}

// CheckTerminal fails for a session that has pipes.
func (s *Session) CheckTerminal() error {
	if s.Console == nil {
		return fmt.Errorf("session %s has no terminal: its output goes to the pipes of the `opty run` that holds it", s.ID)
	}
	return nil
}

// Send types into the session's terminal.
func (s *Session) Send(data []byte) error {
	if err := s.CheckTerminal(); err != nil {
		return err
	}
	return s.Console.Send(data)
}

// Read returns lines of the session's output.
func (s *Session) Read(read api.Read) (api.Page, error) {
	if err := s.CheckTerminal(); err != nil {
		return api.Page{}, err
	}
	page, err := s.Console.Read(terminal.Query{Offset: read.Offset, Limit: read.Limit, Tail: read.Tail, Pattern: read.Pattern, IgnoreCase: read.IgnoreCase})
	lines := make([]api.Line, len(page.Lines))
	for i, line := range page.Lines {
		lines[i] = api.Line(line)
	}
	return api.Page{Lines: lines, TotalLines: page.TotalLines, Dropped: page.Dropped, NextOffset: page.Next, More: page.More}, err
}

// Screen returns what the session's terminal shows now.
func (s *Session) Screen() (api.Screen, error) {
	if err := s.CheckTerminal(); err != nil {
		return api.Screen{}, err
	}
	return api.Screen(s.Console.Screen()), nil
}

// Wait waits for a pattern, for quiet, or without either for the exit.
func (s *Session) Wait(ctx context.Context, wait api.Wait) (_ api.Waited, err error) {
	forOutput := wait.Pattern != "" || wait.IdleMs != 0
	if err := s.CheckTerminal(); forOutput && err != nil {
		return api.Waited{}, err
	}
	if wait.IdleMs < 0 || wait.TimeoutMs < 0 {
		return api.Waited{}, errors.New("a time to wait is negative")
	}
	if wait.TimeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, milliseconds(wait.TimeoutMs))
		defer cancel()
	}

	outcome := terminal.Outcome{Reason: terminal.Ended}
	if forOutput {
		outcome, err = s.Console.Wait(ctx, terminal.Condition{
			Pattern: wait.Pattern, IgnoreCase: wait.IgnoreCase, Offset: wait.Offset, Since: s.Console.LastInput(), Idle: milliseconds(wait.IdleMs),
		})
	}
	if err == nil && outcome.Reason == terminal.Ended {
		err = s.awaitEnd(ctx)
	}
	// Describing a session reads much of /proc, which is wasted on a client that has left.
	timedOut := errors.Is(err, context.DeadlineExceeded)
	if err != nil && !timedOut {
		return api.Waited{}, err
	}
	waited := api.Waited{Reason: api.Ended, Session: s.Describe()}
	switch {
	case timedOut:
		waited.Reason = api.TimedOut
	case outcome.Reason == terminal.Matched:
		waited.Reason, waited.Line = api.Matched, new(api.Line(outcome.Line))
	case outcome.Reason == terminal.Quiet:
		waited.Reason = api.Quiet
	}
	return waited, nil
}

func (s *Session) awaitEnd(ctx context.Context) error {
	select {
	case <-s.ended:
	case <-ctx.Done():
	}
	if s.HasEnded() {
		return nil
	}
	return ctx.Err()
}

// Signal signals the command.
func (s *Session) Signal(signal byte) error {
	if signal == 0 || signal > 64 {
		return fmt.Errorf("%w: Signal takes one number from 1 to 64", wire.ErrMalformed)
	}
	s.lease.Launcher.Signal(unix.Signal(signal))
	return nil
}

// Kill ends a session and waits for that. With cleanup it also forgets the session.
func (m *Manager) Kill(s *Session, cleanup bool) (api.Session, error) {
	s.StopBecause("of `opty kill`")
	if _, err := s.Exit(); errors.Is(err, errUnstoppable) {
		return api.Session{}, err
	}
	if cleanup {
		m.Forget(s)
	}
	return s.Describe(), nil
}
