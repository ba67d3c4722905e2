package agent

import (
	"context"
	"encoding/json"
	"log/slog"
	"os"
	"testing"

	"opencode-pty-supervisor/internal/agent/placeholder"
	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/internal/workspace"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/rig"
)

func TestMain(m *testing.M) { rig.Main(m) }

// newPool returns a pool of real workspaces, without cgroups.
func newPool(t *testing.T, host policy.Host, placeholders placeholder.Keeper) *workspace.Pool {
	runtime, watcher, mounts := rig.Parts(t)
	held := rig.Held(host)
	held.IsPlaceholder = placeholders.Has
	pool := workspace.NewPool(workspace.Options{
		Runtime: runtime, UID: host.UID, GID: host.GID, State: project.Dir(host.StateDir), Held: held,
		Recorders: rig.Recorders(t, host, mounts), Watcher: watcher, Mounts: mounts, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(pool.Close)
	return pool
}

// A fixture is a registry above real sessions.
type fixture struct {
	*Registry
	t    *testing.T
	home string
}

func newFixture(t *testing.T) *fixture {
	host := rig.Host(t)
	placeholders := placeholder.Keeper(host.StateDir + "/stand-ins")
	host.IsPlaceholder = placeholders.Has
	sessions := session.NewManager(session.Options{
		Resolver: policy.NewResolver(host), Pool: newPool(t, host, placeholders), Limiter: &session.Limiter{Absent: os.ErrNotExist},
		MaxSessions: 2 * tools.MaxPerProject, Log: slog.New(slog.DiscardHandler),
	})
	t.Cleanup(sessions.Close)
	return &fixture{NewRegistry(sessions, placeholders, host, rig.Held(host)), t, host.Home}
}

// openDir makes a directory in the home, unless it exists.
func (f *fixture) openDir(name string) *os.File {
	f.t.Helper()
	h.Must(f.t, os.MkdirAll(f.home+"/"+name, 0o755))
	dir, err := os.Open(f.home + "/" + name)
	h.Must(f.t, err)
	f.t.Cleanup(func() { _ = dir.Close() })
	return dir
}

// A client is one conversation of a registered agent, and the Caller of its tools.
type client struct {
	*fixture
	token, conversation string
	dir                 *os.File
	events              chan api.Event
	// confirm, if set, is asked before anything runs or is typed.
	confirm func(context.Context, api.Ask) error
}

// register adds an agent that works in a directory of the home.
func (f *fixture) register(name string, params api.Register) client {
	f.t.Helper()
	return f.registerAs(name, params, func(*session.Workdir) {})
}

func (f *fixture) registerAs(name string, params api.Register, change func(*session.Workdir)) client {
	f.t.Helper()
	c := client{fixture: f, conversation: "first", dir: f.openDir(name), events: make(chan api.Event, 8)}
	dir, err := session.Locate(c.dir)
	h.Must(f.t, err)
	change(&dir)
	registered, err := f.Register(dir, params, func(event api.Event) { c.events <- event })
	h.Must(f.t, err)
	c.token = registered.Token
	return c
}

func (c client) in(conversation string) client {
	c.conversation = conversation
	return c
}

func (client) Recheck() error                                   { return nil }
func (client) Identify(string, []string) []any                  { return nil }
func (c client) Directory() (*os.File, error)                   { return c.dir, nil }
func (c client) Confirm(ctx context.Context, ask api.Ask) error { return c.confirm(ctx, ask) }
func (client) UntilHangUp(parent context.Context) (context.Context, func()) {
	return context.WithCancel(parent)
}

type args = map[string]any

func script(text string) args { return args{"command": "sh", "args": []string{"-c", text}} }

func (c client) try(name string, with args) (api.ToolResult, error) {
	encoded, err := json.Marshal(with)
	if err != nil {
		return api.ToolResult{}, err
	}
	return c.Call(c.t.Context(), api.Tool{Token: c.token, Conversation: c.conversation, Name: name, Args: encoded, Ask: c.confirm != nil}, c)
}

func (c client) call(name string, with args) api.ToolResult {
	c.t.Helper()
	result, err := c.try(name, with)
	h.Must(c.t, err)
	return result
}

func (c client) refused(name string, with args, want error) {
	c.t.Helper()
	_, err := c.try(name, with)
	h.Equal(c.t, err, want)
}

func (c client) spawn(text string) (id string) {
	c.t.Helper()
	return c.call(tools.NameSpawn, script(text)).ID
}

// finish waits for a session's exit, and reads its output.
func (c client) finish(id string) api.ToolResult {
	c.t.Helper()
	return c.call(tools.NameRead, args{"id": id, "waitExit": true, "waitSeconds": 60})
}

// stay is a script that runs until it is typed into, or ended.
const stay = "read line"
