package session

import (
	"fmt"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

func TestExitRecord(t *testing.T) {
	f := newFixture(t, 1)
	for _, test := range []struct {
		script            string
		result            wire.Result
		status, leftovers int
		notice            string
	}{
		{script: "true", result: wire.ResultSuccess},
		{script: "exit 3", result: wire.ResultExitCode, status: 3},
		{script: "exit 143", result: wire.ResultExitCode, status: 143},
		{script: "kill -TERM $$", result: wire.ResultSignal, status: 143},
		{script: "trap '' HUP; sleep 1000 &", result: wire.ResultSuccess, leftovers: 1, notice: "ended 1 leftover process;"},
		{script: "trap '' HUP; sleep 1000 & sleep 1000 & exit 3", result: wire.ResultExitCode, status: 3, leftovers: 2, notice: "ended 2 leftover processes;"},
		{script: "getent ahostsv4 api.test", result: wire.ResultExitCode, status: 2, notice: "run: opty allow api.test"},
		{script: "getent ahostsv4 other.test; true", result: wire.ResultSuccess, notice: "run: opty allow other.test"},
		{script: "touch .envrc", result: wire.ResultSuccess, notice: "WARNING: .envrc was created"},
	} {
		t.Run(test.script, func(t *testing.T) {
			s, _, err := f.Launch(t.Context(), f.request(test.script))
			h.Must(t, err)
			exit, err := s.Exit()
			h.Must(t, err)
			h.Equal(t, exit.Result, test.result)
			h.Equal(t, exit.Status(), test.status)
			h.Equal(t, exit.Leftovers, test.leftovers)
			if h.Contains(t, fmt.Sprint(exit.Notices), test.notice); test.notice == "" && len(exit.Notices) > 0 {
				t.Fatalf("got the notices %q, want none", exit.Notices)
			}
			h.Equal(t, s.Describe().Status, api.Exited)
			h.Equal(t, *s.Describe().ExitCode, test.status)
		})
	}
}

func TestRecordClaimsOnlyWhatWasEnforced(t *testing.T) {
	f := newFixture(t, 1)
	for _, want := range []int{1, 0} { // the user is told once
		s, notices, err := f.Launch(t.Context(), f.request("true"))
		h.Must(t, err)
		h.Equal(t, len(notices), want)
		exit := f.exit(s)
		h.Equal(t, fmt.Sprint(exit.Protections), fmt.Sprint(wire.Protections{Namespaces: true, Seccomp: true, Unenforced: []string{"memory", "pids"}}))
		h.Equal(t, exit.PeakMemoryBytes, nil)
	}
}

func TestTimeLimitEndsTheCommand(t *testing.T) {
	f := newFixture(t, 1)
	request := f.request("exec sleep 1000")
	request.TimeoutMs = 1
	s, _, err := f.Launch(t.Context(), request)
	if err != nil { // a slow machine runs out of time during the launch
		h.Equal(t, ExitStatus(err), 124)
		return
	}
	exit := f.exit(s)
	h.Equal(t, exit.Result, wire.ResultTimeout)
	h.Equal(t, exit.Status(), 124)
	h.Contains(t, fmt.Sprint(exit.Notices), "timed out after 1ms")
	h.Equal(t, s.Describe().TimedOut, true)
}

func TestStopAsksBeforeItKills(t *testing.T) {
	f := newFixture(t, 1)
	for _, test := range []struct {
		trap, grace string
		status      int
	}{
		{"-", "10s", 128 + int(unix.SIGTERM)},
		{"'exit 7'", "10s", 7},
		{"''", "1ms", 128 + int(unix.SIGKILL)},
	} {
		f.write(f.host.ConfigFile, fmt.Sprintf("grace = %q", test.grace))
		s := f.launchUntil("up", "trap "+test.trap+" TERM; echo up; while :; do :; done")
		h.Equal(t, s.Describe().Status, api.Running)

		killed, err := f.Kill(s, false)
		h.Must(t, err)
		h.Equal(t, killed.Status, api.Killed)
		h.Equal(t, killed.Exit.Result, wire.ResultStopped)
		h.Equal(t, killed.Exit.Status(), test.status)
	}
}

func TestKillAfterTheExitChangesNothing(t *testing.T) {
	f := newFixture(t, 1)
	s := f.launch(f.request("exit 3"))
	f.exit(s)
	described, err := f.Kill(s, false)
	h.Must(t, err)
	h.Equal(t, described.Status, api.Exited)
	h.Equal(t, described.Exit.Result, wire.ResultExitCode)
}

func TestNoticesAreFewDistinctAndPrintable(t *testing.T) {
	f := newFixture(t, 1)
	s := f.launch(f.request("read line"))
	for i := range 4 * maxNotices {
		s.Notify(fmt.Sprint("\x1b[2Jnotice ", i/2))
	}
	h.Must(t, s.Send([]byte("\n")))
	notices := f.exit(s).Notices
	h.Equal(t, len(notices), maxNotices)
	h.Contains(t, notices[1], "notice 1")
	h.Lacks(t, fmt.Sprint(notices), "\x1b")
}
