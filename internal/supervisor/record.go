package supervisor

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/cgroup"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/terminal"
	"opencode-pty-supervisor/internal/terminal/obstacle"
	"opencode-pty-supervisor/sandbox"
	"opencode-pty-supervisor/wire"
)

// maxBlockedHosts is how many a notice names.
const maxBlockedHosts = 5

// record makes the exit record of a session whose processes are gone. If the
// launcher could not report, only the notices are set, beside the error.
func (n *session) record(outcome sandbox.Outcome, failure error) (wire.Exit, error) {
	usage := cgroup.Usage{CPU: &outcome.CPU}
	if n.box.group != nil {
		usage = n.box.group.Usage()
	}
	n.watcher.Flush()
	exit := wire.Exit{
		WallMs:          new(time.Since(n.caller.received).Milliseconds()),
		CPUMs:           inMilliseconds(usage.CPU),
		PeakMemoryBytes: usage.PeakMemoryBytes,
		Leftovers:       outcome.Leftovers,
		Protections:     n.protections,
		Notices:         n.warnings(),
	}
	if failure != nil {
		return exit, failure
	}

	exit.Result, exit.ExecMainCode, exit.ExecMainStatus = classify(outcome.Status)
	n.mu.Lock()
	exit.Result = cmp.Or(n.cause, exit.Result)
	n.mu.Unlock()
	if usage.OOMKilled {
		exit.Result = wire.ResultOOMKill
	}
	exit.Notices = append(exit.Notices, n.explain(exit, usage)...)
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

// warnings are the notices about files that the host may execute.
func (n *session) warnings() []string {
	for _, notice := range n.policy.Tripped(n.standIns.Has) {
		n.notify(notice)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.notices)
}

// explain says what opty did to the command, or kept from it.
func (n *session) explain(exit wire.Exit, usage cgroup.Usage) (notices []string) {
	add := func(format string, args ...any) { notices = append(notices, fmt.Sprintf(format, args...)) }
	switch {
	case exit.Result == wire.ResultTimeout:
		add("timed out after %v", milliseconds(n.TimeoutMs))
	case exit.Result == wire.ResultOOMKill && usage.OwnMemoryLimit:
		add("out of memory: the session was killed at its memory limit of %s; raise it with --memory, or memory in the config", config.FormatSize(n.protections.MemoryBytes))
	case exit.Result == wire.ResultOOMKill:
		add("out of memory: the session was killed at the memory limit for all sessions together, or the host's")
	case exit.Result != wire.ResultStopped && exit.Leftovers == 1:
		add("ended 1 leftover process; `opty start` keeps a command running")
	case exit.Result != wire.ResultStopped && exit.Leftovers > 1:
		add("ended %d leftover processes; `opty start` keeps a command running", exit.Leftovers)
	}
	if usage.ForksRefused {
		add("the session ran into its limit of %d tasks; raise it with --pids, or pids in the config", n.protections.Pids)
	}
	if exit.ExecMainCode != wire.CodeExited && exit.ExecMainStatus == int(unix.SIGSYS) {
		add("the command made a system call of another architecture, which the sandbox forbids; 32-bit programs cannot run in it")
	}
	if exit.Status() != 0 {
		notices = append(notices, n.blockedHosts()...)
	}
	if !n.held {
		notices = append(notices, n.obstacles()...)
	}
	return notices
}

func (n *session) blockedHosts() (notices []string) {
	var hosts []string
	for _, denial := range n.workspace.gateway.Denials(n.caller.received) {
		if denial.Port == 0 && len(hosts) < maxBlockedHosts {
			hosts = append(hosts, denial.Host)
		} else if denial.Port != 0 && len(notices) < maxBlockedHosts {
			notices = append(notices, fmt.Sprintf("blocked %s:%d: %s", denial.Host, denial.Port, denial.Reason))
		}
	}
	if len(hosts) == 0 {
		return notices
	}
	fix := "opty allow " + strings.Join(hosts, " ")
	if n.Private {
		fix = "opty run --private --allow " + strings.Join(hosts, " --allow ") + " ..."
	} else if n.policy.Profile != "" {
		fix += " --profile " + n.policy.Profile
	}
	return append(notices, fmt.Sprintf("blocked a lookup of %s; to allow it, run: %s", strings.Join(hosts, ", "), fix))
}

// obstacles looks through the last output for complaints about protected files.
func (n *session) obstacles() []string {
	page, _ := n.console.Read(terminal.Query{Tail: 100})
	var scanner obstacle.Scanner
	for _, line := range page.Lines {
		scanner.Scan([]byte(line.Text + "\n"))
	}
	return printableAll(n.policy.Obstacles(scanner.Lines()))
}

func (n *session) logExit(attrs []any) {
	log, e := n.log, n.exit
	if n.err != nil {
		log.Error("exit", append(attrs, "result", "failed", "reason", n.err)...)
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

func inMilliseconds(d *time.Duration) *int64 {
	if d == nil {
		return nil
	}
	return new(d.Milliseconds())
}

func printableAll(texts []string) []string {
	safe := make([]string, len(texts))
	for i, text := range texts {
		safe[i] = printable.Text(text)
	}
	return safe
}
