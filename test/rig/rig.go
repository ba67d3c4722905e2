// Package rig gives unit tests the parts that real workspaces are made of, with no
// installed programs.
package rig

import (
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/internal/project/history"
	"opencode-pty-supervisor/internal/workspace/recorder"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
	h "opencode-pty-supervisor/test/harness"
)

// Main runs the tests, or lets the test binary serve as the launcher program.
func Main(m *testing.M) {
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

// Host gives the test a home of its own.
func Host(t *testing.T) policy.Host {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	host, err := policy.CurrentHost()
	h.Must(t, err)
	host.ExposureMark = project.Dir(host.StateDir).Exposure
	return host
}

// Parts returns what a pool of workspaces needs. It lasts until the test ends.
func Parts(t *testing.T) (*sandbox.Runtime, *watch.Watcher, *watch.Mounts) {
	runtime, err := sharedRuntime()
	h.Must(t, err)
	watcher, err := watch.New()
	h.Must(t, err)
	t.Cleanup(watcher.Close)
	mounts, err := watch.NewMounts()
	h.Must(t, err)
	t.Cleanup(mounts.Close)
	return runtime, watcher, mounts
}

// Recorders returns a registry that lasts until the test ends.
func Recorders(t *testing.T, host policy.Host, mounts *watch.Mounts) *recorder.Registry {
	registry := recorder.New(recorder.Options{History: history.Options{Options: Held(host)}, Mounts: mounts, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
	t.Cleanup(registry.Close)
	return registry
}

// Held returns the options for held changes in the host's state directory.
func Held(host policy.Host) held.Options {
	return held.Options{State: project.Dir(host.StateDir), Home: host.Home, IsPlaceholder: func(string) bool { return false }}
}
