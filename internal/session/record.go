package session

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/sandbox"
	"opencode-pty-supervisor/wire"
)

// maxNamed is how many files a notice names.
const maxNamed = 5

// record makes the exit record of a session whose processes are gone. If the
// launcher could not report, only the notices are set, beside the error.
func (s *Session) record(outcome sandbox.Outcome, failure error) (wire.Exit, error) {
	usage := cgroup.Usage{CPU: &outcome.CPU}
	if s.lease.Group != nil {
		usage = s.lease.Group.Usage()
	}
	s.lease.FlushGuards()
	s.lease.Ward.Leave()
	for _, notice := range s.lease.Run.End() {
		s.Notify(notice)
	}
	exit := wire.Exit{
		WallMs:          new(time.Since(s.request.Received).Milliseconds()),
		CPUMs:           inMilliseconds(usage.CPU),
		PeakMemoryBytes: usage.PeakMemoryBytes,
		Leftovers:       outcome.Leftovers,
		Protections:     s.protections,
		Notices:         s.fileNotices(),
	}
	if failure != nil {
		return exit, failure
	}

	exit.Result, exit.ExecMainCode, exit.ExecMainStatus = classify(outcome.Status)
	s.mu.Lock()
	exit.Result = cmp.Or(s.cause, exit.Result)
	s.mu.Unlock()
	if usage.OOMKilled {
		exit.Result = wire.ResultOOMKill
	}
	s.catchUpHints()
	if exit.Notices = append(exit.Notices, s.explain(exit, usage)...); !s.request.Attached {
		exit.Notices = append(exit.Notices, s.hintTexts(0, true)...)
	}
	return exit, nil
}

func classify(status unix.WaitStatus) (result wire.Result, code, value int) {
	switch {
	case status.CoreDump():
		return wire.ResultCoreDump, wire.CodeDumped, int(status.Signal())
	case status.Signaled():
		return wire.ResultSignal, wire.CodeKilled, int(status.Signal())
	case status.ExitStatus() != 0:
		return wire.ResultExitCode, wire.CodeExited, status.ExitStatus()
	default:
		return wire.ResultSuccess, wire.CodeExited, 0
	}
}

// fileNotices are about the files that the host may execute, and those that it does not get.
func (s *Session) fileNotices() []string {
	if names, home := s.lease.NewInHome(); len(names) > 0 {
		s.Notify(onlyInHome(names, home, s.request.Private))
	}
	notices := slices.Clone(s.lease.Ward.Warnings())
	if held := s.lease.Ward.HeldNotice(); held != "" {
		notices = append(notices, held)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return append(notices, s.notices...)
}

func onlyInHome(names []string, home string, private bool) string {
	subject := "~/" + names[0] + " is"
	if len(names) > maxNamed {
		subject = fmt.Sprintf("~/%s and %d more are", strings.Join(names[:maxNamed], ", ~/"), len(names)-maxNamed)
	} else if len(names) > 1 {
		subject = "~/" + strings.Join(names, ", ~/") + " are"
	}
	if private {
		return subject + " not on the host, but in a private home that ends with the session"
	}
	return subject + " not on the host, but in this project's private home, " + home
}

// explain says what opty did to the command.
func (s *Session) explain(exit wire.Exit, usage cgroup.Usage) (notices []string) {
	add := func(format string, args ...any) { notices = append(notices, fmt.Sprintf(format, args...)) }
	switch {
	case exit.Result == wire.ResultTimeout:
		add("timed out after %v", milliseconds(s.request.TimeoutMs))
	case exit.Result == wire.ResultOOMKill && usage.OwnMemoryLimit:
		add("out of memory: the session was killed at its memory limit of %s; raise it with --memory, or memory in the config", config.FormatSize(s.protections.MemoryBytes))
	case exit.Result == wire.ResultOOMKill:
		add("out of memory: the session was killed at the memory limit for all sessions together, or the host's")
	case exit.Result != wire.ResultStopped && exit.Leftovers == 1:
		add("ended 1 leftover process; `opty start` keeps a command running")
	case exit.Result != wire.ResultStopped && exit.Leftovers > 1:
		add("ended %d leftover processes; `opty start` keeps a command running", exit.Leftovers)
	}
	if usage.OwnTaskLimit {
		add("the session ran into its limit of %d tasks; raise it with --pids, or pids in the config", s.protections.Pids)
	} else if usage.ForksRefused {
		add("the task limit for all sessions together was reached while this one ran, so its forks may have failed; end some sessions, or raise the supervisor's limit (TasksMax=)")
	}
	if exit.ExecMainCode != wire.CodeExited && exit.ExecMainStatus == int(unix.SIGSYS) {
		add("the command made a system call of another architecture, which the sandbox forbids; 32-bit programs cannot run in it")
	}
	return notices
}

func inMilliseconds(d *time.Duration) *int64 {
	if d == nil {
		return nil
	}
	return new(d.Milliseconds())
}
