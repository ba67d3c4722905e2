package session

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

func TestAFailedLaunchRunsNothingAndHoldsNothing(t *testing.T) {
	f := newFixture(t, 1)
	f.write(f.dir.Name()+"/data", "")
	elsewhere, removed := f.openDir(f.host.Home+"/elsewhere"), f.openDir(f.host.Home+"/removed")
	h.Must(t, os.Remove(removed.Name()))
	for name, test := range map[string]struct {
		change func(*Request)
		reason string
		status int
	}{
		"no command":          {func(r *Request) { r.Argv = nil }, "the command is empty", 0},
		"NUL in an argument":  {func(r *Request) { r.Argv = append(r.Argv, "a\x00") }, "NUL byte", 0},
		"NUL in a variable":   {func(r *Request) { r.Env = []string{"A=\x00"} }, "NUL byte", 0},
		"negative time limit": {func(r *Request) { r.TimeoutMs = -1 }, "negative", 0},
		"bad umask":           {func(r *Request) { r.Umask = new(0o1000) }, "not a umask", 0},
		"unenforceable limit": {func(r *Request) { r.Memory = "1G" }, errNoCgroup.Error(), 0},
		"removed directory":   {func(r *Request) { r.Dir = removed }, "has been removed", 0},
		"invisible directory": {func(r *Request) { r.Dir, r.Project = elsewhere, f.dir.Name() }, "outside the project", 0},
		"refused caller":      {func(r *Request) { r.Caller = caller{func() error { return errors.New("no longer admitted") }} }, "no longer admitted", 0},
		"missing program":     {func(r *Request) { r.Argv = []string{"no-such-program"} }, "no-such-program", 127},
		"not a program":       {func(r *Request) { r.Argv = []string{"./data"} }, "./data", 126},
	} {
		t.Run(name, func(t *testing.T) {
			request := f.request("touch ran")
			test.change(&request)
			_, _, err := f.Launch(t.Context(), request)
			h.Contains(t, fmt.Sprint(err), test.reason)
			h.Equal(t, ExitStatus(err), test.status)

			h.Equal(t, f.Running(), 0)
			h.Equal(t, len(f.All()), 0)
			f.options.Pool.CloseIdle("", "") // a lease that was kept would keep its workspace
			h.Equal(t, f.options.Pool.Count(), 0)
		})
	}
	h.Equal(t, f.output(f.launch(f.request("ls"))), "data")
}

func TestContextEndsALaunchButNotASession(t *testing.T) {
	f := newFixture(t, 2)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	started, _, err := f.Launch(ctx, f.request("read line"))
	h.Must(t, err)

	late := f.request("true")
	late.Caller = caller{func() error { cancel(); return nil }}
	if _, _, err := f.Launch(ctx, late); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the launch given up", err)
	}

	h.Must(t, started.Send([]byte("\n")))
	h.Equal(t, f.exit(started).Result, wire.ResultSuccess)
}

func TestALaunchTriesAgainIfItsSandboxWentStale(t *testing.T) {
	f := newFixture(t, 1)
	work := f.openDir(f.dir.Name() + "/before")
	attempts := 0
	request := f.request(`echo "${PWD##*/}"`)
	request.Dir, request.Project = work, f.dir.Name()
	request.Caller = caller{func() error {
		if attempts++; attempts > 1 {
			return nil
		}
		return os.Rename(work.Name(), f.dir.Name()+"/after")
	}}
	h.Equal(t, f.output(f.launch(request)), "after")
	h.Equal(t, attempts, 2)
}

func TestRequestShapesTheCommand(t *testing.T) {
	f := newFixture(t, 1)
	const access = "test -w . && echo writable || echo read-only"
	for _, test := range []struct {
		script string
		change func(*Request)
		want   string
	}{
		{"umask; stty size; " + access, func(*Request) {}, "0077\n40 120\nwritable"},
		{"umask", func(r *Request) { r.Umask = new(0) }, "0000"},
		{"stty size", func(r *Request) { r.Cols, r.Rows = 80, 24 }, "24 80"},
		{"ulimit -n", func(r *Request) { r.OpenFiles = 100 }, "100"},
		{"echo $A,$B", func(r *Request) { r.Environ, r.Env = []string{"A=1", "B=2"}, []string{"A"} }, "1,"},
		{access, func(r *Request) { r.ReadOnlyDir = f.dir.Name() }, "read-only"},
	} {
		request := f.request(test.script)
		test.change(&request)
		if got := f.output(f.launch(request)); got != test.want {
			t.Errorf("%s printed %q, want %q", test.script, got, test.want)
		}
	}
}

func TestProtectReachesSessionsThatRunOrAreBeingLaunched(t *testing.T) {
	f := newFixture(t, 2)
	const script = "read line; test -w opencode.json"
	running := f.launch(f.request(script))
	request, path := f.request(script), f.dir.Name()+"/opencode.json"
	request.Caller = caller{func() error {
		f.write(path, "{}")
		f.Protect([]string{path})
		return nil
	}}
	for _, s := range []*Session{running, f.launch(request)} {
		h.Must(t, s.Send([]byte("\n")))
		h.Equal(t, f.exit(s).Status(), 1)
	}
}

func TestAnEndFreesTheSlotAndTheGrantsBeforeItIsAnnounced(t *testing.T) {
	f := newFixture(t, 1)
	const lookUp = "getent ahostsv4 api.test"
	request := f.request("read line; " + lookUp)
	request.Allow, request.AddHosts = []string{"api.test"}, []string{"api.test:127.0.0.1"}
	first := f.launch(request)
	_, _, err := f.Launch(t.Context(), f.request("true"))
	h.Equal(t, err, ErrLimit)

	h.Must(t, first.Send([]byte("\n")))
	h.Equal(t, f.exit(first).Status(), 0)
	h.Equal(t, f.exit(f.launch(f.request(lookUp))).Status(), 2)
}

func TestCloseStopsSessionsAndTellsAnAttachedClient(t *testing.T) {
	f := newFixture(t, 2)
	request := f.request("echo up; exec sleep 1000")
	request.Attached, request.Pipes = true, true
	attached, background := f.launch(request), f.launchUntil("up", "echo up; exec sleep 1000")
	defer attached.Stdio.Stdin.Close()
	defer attached.Stdio.Stdout.Close()
	defer attached.Stdio.Stderr.Close()
	_, err := io.ReadFull(attached.Stdio.Stdout, make([]byte, len("up\n")))
	h.Must(t, err)
	h.Contains(t, fmt.Sprint(attached.Send(nil)), "has no terminal")

	f.Close()
	for s, notices := range map[*Session]string{attached: "[stopped, because the supervisor is shutting down]", background: "[]"} {
		h.Equal(t, s.HasEnded(), true)
		h.Equal(t, f.exit(s).Result, wire.ResultStopped)
		h.Equal(t, fmt.Sprint(f.exit(s).Notices), notices)
		h.Equal(t, f.Knows(s), s == background)
	}
	_, _, err = f.Launch(t.Context(), f.request("true"))
	h.Equal(t, err, ErrShuttingDown)
}

func TestOnlyTheNewestEndedSessionsAreKept(t *testing.T) {
	f := newFixture(t, 2)
	running := f.launch(f.request("read line"))
	var ended []*Session
	for range maxEnded + 1 {
		ended = append(ended, f.launch(f.request("true")))
		f.exit(ended[len(ended)-1])
	}
	_, err := f.Find(ended[0].ID)
	h.Contains(t, fmt.Sprint(err), "not found")
	all := f.All()
	h.Equal(t, len(all), 1+maxEnded)
	h.Equal(t, all[0], running)
	h.Equal(t, all[1], ended[1])
}

func TestWaitSaysWhyItReturned(t *testing.T) {
	f := newFixture(t, 2)
	running, ended := f.launchUntil("Ready", "echo Ready; read line"), f.launch(f.request("echo Ready"))
	for _, test := range []struct {
		session *Session
		wait    api.Wait
		want    string
	}{
		{running, api.Wait{Pattern: "ready", IgnoreCase: true}, api.Matched},
		{running, api.Wait{Pattern: "ready", TimeoutMs: 1}, api.TimedOut},
		{running, api.Wait{TimeoutMs: 1}, api.TimedOut},
		{running, api.Wait{IdleMs: 1}, api.Quiet},
		{ended, api.Wait{}, api.Ended},
		{ended, api.Wait{Pattern: "never"}, api.Ended},
		{ended, api.Wait{Pattern: "Ready"}, api.Matched},
	} {
		if waited, err := test.session.Wait(t.Context(), test.wait); err != nil || waited.Reason != test.want {
			t.Errorf("%+v gave %q, %v; want %q", test.wait, waited.Reason, err, test.want)
		}
	}
}

func TestAWaitThatIsGivenUpDescribesNothing(t *testing.T) {
	f := newFixture(t, 1)
	started := f.launch(f.request("read line"))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	waited, err := started.Wait(ctx, api.Wait{Pattern: "never"})
	h.Equal(t, err, context.Canceled)
	h.Equal(t, waited.Session.ID, "")

	waited, err = started.Wait(t.Context(), api.Wait{Pattern: "never", TimeoutMs: 1})
	h.Must(t, err)
	h.Equal(t, waited.Reason, api.TimedOut)
	h.Equal(t, waited.Session.ID, started.ID)
}
