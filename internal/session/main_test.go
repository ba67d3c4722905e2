package session

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/workspace"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

// TestMain lets the test binary serve as the launcher program.
func TestMain(m *testing.M) {
	if os.Args[0] == "opencode-pty-launcher" {
		os.Exit(sandbox.Main())
	}
	goleak.VerifyTestMain(m)
}

// sharedRuntime builds the launcher program if the test binary cannot serve. A launcher
// runs without the Go runtime, which code built for the race detector cannot.
var sharedRuntime = sync.OnceValues(func() (*sandbox.Runtime, error) {
	if info, ok := debug.ReadBuildInfo(); ok && !slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		return sandbox.NewRuntime("/proc/self/exe")
	}
	dir, err := os.MkdirTemp("", "opty-launcher-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-trimpath", "-o", dir+"/launcher", "opencode-pty-supervisor/cmd/opencode-pty-launcher")
	build.Env = append(startingEnv, "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build the launcher: %w\n%s", err, output)
	}
	return sandbox.NewRuntime(dir + "/launcher")
})

// startingEnv still has the real home, and so Go's caches.
var startingEnv = os.Environ()

// scratchHost gives the test a home of its own.
func scratchHost(t *testing.T) policy.Host {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	host, err := policy.CurrentHost()
	h.Must(t, err)
	host.ExposureMark = project.Dir(host.StateDir).Exposure
	return host
}

// newPool returns a pool of real workspaces, without cgroups.
func newPool(t *testing.T, host policy.Host) *workspace.Pool {
	runtime, err := sharedRuntime()
	h.Must(t, err)
	watcher, err := watch.New()
	h.Must(t, err)
	t.Cleanup(watcher.Close)
	mounts, err := watch.NewMounts()
	h.Must(t, err)
	t.Cleanup(mounts.Close)
	pool := workspace.NewPool(workspace.Options{
		Runtime: runtime, UID: host.UID, GID: host.GID, State: project.Dir(host.StateDir), Watcher: watcher, Mounts: mounts, Log: slog.New(slog.DiscardHandler),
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
	host := scratchHost(t)
	m := NewManager(Options{
		Resolver: policy.NewResolver(host), Pool: newPool(t, host), Limiter: &Limiter{Absent: errNoCgroup},
		MaxSessions: maxSessions, Log: slog.New(slog.DiscardHandler), Placeholders: noPlaceholders{},
	})
	t.Cleanup(m.Close)
	f := &fixture{Manager: m, t: t, host: host}
	f.dir = f.openDir(host.Home + "/app")
	return f
}

type noPlaceholders struct{}

func (noPlaceholders) Has(string) bool { return false }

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
func (caller) Gone() <-chan struct{}           { return nil }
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
