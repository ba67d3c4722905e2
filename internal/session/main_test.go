package session

import (
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/workspace"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/rig"
	"opencode-pty-supervisor/wire"
)

func TestMain(m *testing.M) { rig.Main(m) }

// newPool returns a pool of real workspaces, without cgroups.
func newPool(t *testing.T, host policy.Host) *workspace.Pool {
	runtime, watcher, mounts := rig.Parts(t)
	pool := workspace.NewPool(workspace.Options{
		Runtime: runtime, UID: host.UID, GID: host.GID, State: project.Dir(host.StateDir), Held: rig.Held(host),
		Recorders: rig.Recorders(t, host, mounts), Watcher: watcher, Mounts: mounts, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(pool.Close)
	return pool
}

// A fixture is a manager, and one project to launch in.
type fixture struct {
	*Manager
	t    *testing.T
	host policy.Host
	dir  *os.File
}

var errNoCgroup = errors.New("this test has no cgroup")

func newFixture(t *testing.T, maxSessions int) *fixture {
	host := rig.Host(t)
	m := NewManager(Options{
		Resolver: policy.NewResolver(host), Pool: newPool(t, host), Limiter: &Limiter{Absent: errNoCgroup},
		MaxSessions: maxSessions, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(m.Close)
	f := &fixture{Manager: m, t: t, host: host}
	f.dir = f.openDir(host.Home + "/app")
	return f
}

func (f *fixture) openDir(path string) *os.File {
	f.t.Helper()
	h.Must(f.t, os.MkdirAll(path, 0o755))
	dir, err := os.Open(path)
	h.Must(f.t, err)
	f.t.Cleanup(func() { _ = dir.Close() })
	return dir
}

func (f *fixture) write(path, content string) {
	f.t.Helper()
	h.Must(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	h.Must(f.t, os.WriteFile(path, []byte(content), 0o644))
}

// A caller stays connected. Its function, if any, runs just before the command would.
type caller struct{ recheck func() error }

func (c caller) Recheck() error {
	if c.recheck == nil {
		return nil
	}
	return c.recheck()
}
func (caller) Identify(string, []string) []any { return nil }

// request asks for a background session that runs a script.
func (f *fixture) request(script string) Request {
	return Request{Launch: &api.Launch{Argv: []string{"sh", "-c", script}}, Caller: caller{}, Dir: f.dir, Received: time.Now()}
}

func (f *fixture) launch(request Request) *Session {
	f.t.Helper()
	s, _, err := f.Launch(f.t.Context(), request)
	h.Must(f.t, err)
	return s
}

// launchUntil returns once the script has printed the pattern.
func (f *fixture) launchUntil(pattern, script string) *Session {
	f.t.Helper()
	s := f.launch(f.request(script))
	waited, err := s.Wait(f.t.Context(), api.Wait{Pattern: pattern})
	h.Must(f.t, err)
	h.Equal(f.t, waited.Reason, api.Matched)
	return s
}

func (f *fixture) exit(s *Session) wire.Exit {
	f.t.Helper()
	exit, err := s.Exit()
	h.Must(f.t, err)
	return exit
}

// output waits for the session's end.
func (f *fixture) output(s *Session) string {
	f.t.Helper()
	f.exit(s)
	page, err := s.Read(api.Read{})
	h.Must(f.t, err)
	var lines []string
	for _, line := range page.Lines {
		lines = append(lines, line.Text)
	}
	return strings.Join(lines, "\n")
}
