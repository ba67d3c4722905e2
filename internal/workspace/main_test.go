package workspace

import (
	"fmt"
	"io"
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
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
	h "opencode-pty-supervisor/test/harness"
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

// A fixture is a pool of real workspaces, with a scratch home and no cgroups.
type fixture struct {
	*Pool
	t        *testing.T
	host     policy.Host
	resolver *policy.Resolver
}

func newFixture(t *testing.T) *fixture {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	host, err := policy.CurrentHost()
	h.Must(t, err)
	state := project.Dir(host.StateDir)
	host.ExposureMark = state.Exposure

	runtime, err := sharedRuntime()
	h.Must(t, err)
	watcher, err := watch.New()
	h.Must(t, err)
	t.Cleanup(watcher.Close)
	mounts, err := watch.NewMounts()
	h.Must(t, err)
	t.Cleanup(mounts.Close)
	pool := NewPool(Options{Runtime: runtime, UID: host.UID, GID: host.GID, State: state, Watcher: watcher, Mounts: mounts, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	t.Cleanup(pool.Close)

	f := &fixture{pool, t, host, policy.NewResolver(host)}
	f.write(host.ConfigFile, "add_hosts = [\"api.test:127.0.0.1\"]\n[profile.other]\n")
	return f
}

func (f *fixture) write(path, content string) {
	f.t.Helper()
	h.Must(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
	h.Must(f.t, os.WriteFile(path, []byte(content), 0o644))
}

// policy makes a project of that name in the home, unless it exists.
func (f *fixture) policy(name string, flags api.Flags) *policy.Policy {
	f.t.Helper()
	dir := f.host.Home + "/" + name
	h.Must(f.t, os.MkdirAll(dir, 0o755))
	p, err := f.resolver.Resolve(policy.Request{Dir: dir, Flags: flags})
	h.Must(f.t, err)
	return p
}

// A held lease is released at the end of the test, if not before.
type held struct {
	*Lease
	t       *testing.T
	release func()
}

func (f *fixture) hold(terms Terms) held {
	f.t.Helper()
	lease, err := f.Lease(f.t.Context(), terms)
	h.Must(f.t, err)
	release := sync.OnceFunc(func() { lease.Release(nil) })
	f.t.Cleanup(release)
	return held{lease, f.t, release}
}

// run returns the output of a script, and releases the lease.
func (l held) run(script string) string {
	l.t.Helper()
	defer l.release()
	p := l.terms.Policy
	stdio, err := l.Start(sandbox.Command{Argv: []string{"sh", "-c", script}, Env: []string{"PATH=/usr/bin:/bin"}, Dir: p.Project, DirID: p.ProjectID})
	h.Must(l.t, err)
	defer stdio.Stdin.Close()
	defer stdio.Stdout.Close()
	defer stdio.Stderr.Close()
	output, err := io.ReadAll(stdio.Stdout)
	h.Must(l.t, err)
	_, err = l.Launcher.Wait(l.t.Context())
	h.Must(l.t, err)
	return strings.TrimSpace(string(output))
}

func (f *fixture) run(p *policy.Policy, script string) string {
	f.t.Helper()
	return f.hold(Terms{Policy: p}).run(script)
}

func (f *fixture) awaitEnd(w *workspace) {
	f.t.Helper()
	select {
	case <-w.process.Done():
	case <-time.After(time.Minute):
		f.t.Fatal("the workspace did not end")
	}
}

// Scripts that print one word. The workspace answers a lookup itself, so none leaves it.
const (
	lookUp   = "getent ahostsv4 api.test >/dev/null && echo allowed || echo blocked"
	readNote = "cat /tmp/note || echo none"
)
