package workspace

import (
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/sandbox"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// A fixture is a pool of real workspaces, with a scratch home and no cgroups.
type fixture struct {
	*Pool
	t        *testing.T
	host     policy.Host
	resolver *policy.Resolver
}

func newFixture(t *testing.T) *fixture {
	host := rig.Host(t)
	runtime, watcher, mounts := rig.Parts(t)
	pool := NewPool(Options{Runtime: runtime, UID: host.UID, GID: host.GID, State: project.Dir(host.StateDir), Held: rig.Held(host),
		Recorders: rig.Recorders(t, host, mounts), Watcher: watcher, Mounts: mounts, Log: slog.New(slog.NewTextHandler(t.Output(), nil))})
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

// A leased sandbox is released at the end of the test, if not before.
type leased struct {
	*Lease
	t       *testing.T
	release func()
}

func (f *fixture) hold(terms Terms) leased {
	f.t.Helper()
	lease, err := f.Lease(f.t.Context(), terms)
	h.Must(f.t, err)
	release := sync.OnceFunc(lease.Release)
	f.t.Cleanup(release)
	return leased{lease, f.t, release}
}

// run returns the output of a script, and releases the lease.
func (l leased) run(script string) string {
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
