package supervisor

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/terminal"
	"opencode-pty-supervisor/internal/workspace/network"
	"opencode-pty-supervisor/wire"
)

func (s *supervisor) list(context.Context, api.None) ([]api.Session, error) {
	list := []api.Session{}
	for _, n := range s.sessions.all() {
		list = append(list, n.describe())
	}
	return list, nil
}

// describe says how the session stands now.
func (n *session) describe() api.Session {
	d := api.Session{
		ID: n.id, Status: api.Running, Started: n.caller.received,
		Project: n.policy.Project, Profile: n.policy.Profile, Command: n.Argv, Title: n.Title, Owner: n.Owner,
	}
	ended := n.hasEnded()
	if n.console != nil {
		d.TotalLines, _ = n.console.Summary()
	}
	n.mu.Lock()
	killed := n.cause != ""
	n.mu.Unlock()
	if !ended {
		if killed {
			d.Status = api.Killing
		}
		if n.box.group != nil {
			usage := n.box.group.Usage()
			d.CPUMs, d.MemoryBytes = inMilliseconds(usage.CPU), usage.MemoryBytes
		}
		proc := n.box.launcher.ProcDir()
		if d.MemoryBytes == nil {
			cpu, memory := procUsage(proc)
			d.CPUMs, d.MemoryBytes = cmp.Or(d.CPUMs, cpu), memory
		}
		d.Ports, d.Published = network.ListeningPorts(proc), n.workspace.gateway.Published()
		d.Notices = append(n.warnings(), n.blockedHosts()...)
		return d
	}

	d.Status, d.Notices, d.CPUMs, d.MemoryBytes = api.Exited, n.exit.Notices, n.exit.CPUMs, n.exit.PeakMemoryBytes
	if killed || n.err != nil || n.exit.Result == wire.ResultOOMKill {
		d.Status = api.Killed
	}
	if n.err != nil {
		d.ExitCode, d.Error = new(125), n.err.Error()
	} else {
		d.ExitCode, d.TimedOut, d.Exit = new(n.exit.Status()), n.exit.Result == wire.ResultTimeout, &n.exit
	}
	return d
}

func (s *supervisor) findConsole(id string) (*session, error) {
	n, err := s.sessions.find(id)
	if err == nil && n.console == nil {
		err = fmt.Errorf("session %s has no terminal: its output goes to the pipes of the `opty run` that holds it", id)
	}
	return n, err
}

func (s *supervisor) send(_ context.Context, send api.Send) (api.None, error) {
	n, err := s.findConsole(send.ID)
	if err == nil {
		err = n.console.Send(send.Data)
	}
	return api.None{}, err
}

func (s *supervisor) read(_ context.Context, read api.Read) (api.Page, error) {
	n, err := s.findConsole(read.ID)
	if err != nil {
		return api.Page{}, err
	}
	page, err := n.console.Read(terminal.Query{Offset: read.Offset, Limit: read.Limit, Tail: read.Tail, Pattern: read.Pattern, IgnoreCase: read.IgnoreCase})
	lines := make([]api.Line, len(page.Lines))
	for i, line := range page.Lines {
		lines[i] = api.Line(line)
	}
	return api.Page{Lines: lines, TotalLines: page.TotalLines, Dropped: page.Dropped, NextOffset: page.Next, More: page.More}, err
}

func (s *supervisor) screen(_ context.Context, target api.Target) (api.Screen, error) {
	n, err := s.findConsole(target.ID)
	if err != nil {
		return api.Screen{}, err
	}
	return api.Screen(n.console.Screen()), nil
}

func (s *supervisor) wait(ctx context.Context, wait api.Wait) (api.Waited, error) {
	forOutput := wait.Pattern != "" || wait.IdleMs != 0
	find := s.sessions.find
	if forOutput {
		find = s.findConsole
	}
	n, err := find(wait.ID)
	if err != nil {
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
		outcome, err = n.console.Wait(ctx, terminal.Condition{
			Pattern: wait.Pattern, IgnoreCase: wait.IgnoreCase, Offset: wait.Offset, Since: n.console.LastInput(), Idle: milliseconds(wait.IdleMs),
		})
	}
	if err == nil && outcome.Reason == terminal.Ended {
		err = n.awaitEnd(ctx)
	}
	waited := api.Waited{Reason: api.Ended, Session: n.describe()}
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		waited.Reason, err = api.TimedOut, nil
	case outcome.Reason == terminal.Matched:
		waited.Reason, waited.Line = api.Matched, new(api.Line(outcome.Line))
	case outcome.Reason == terminal.Quiet:
		waited.Reason = api.Quiet
	}
	return waited, err
}

func (n *session) awaitEnd(ctx context.Context) error {
	select {
	case <-n.ended:
	case <-ctx.Done():
	}
	if n.hasEnded() {
		return nil
	}
	return ctx.Err()
}

func (s *supervisor) signal(_ context.Context, signal api.Signal) (api.None, error) {
	n, err := s.sessions.find(signal.ID)
	if err == nil {
		err = n.signal([]byte{signal.Signal})
	}
	return api.None{}, err
}

// kill finishes its job even if the client leaves.
func (s *supervisor) kill(_ context.Context, kill api.Kill) (api.Session, error) {
	n, err := s.sessions.find(kill.ID)
	if err != nil {
		return api.Session{}, err
	}
	n.stopBecause("of `opty kill`")
	if <-n.ended; errors.Is(n.err, errUnstoppable) {
		return api.Session{}, n.err
	}
	if kill.Cleanup {
		s.sessions.forget(n)
	}
	return n.describe(), nil
}
