package recorder

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/internal/project/history"
	"opencode-pty-supervisor/internal/workspace/watch"
	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newRegistry(t *testing.T) (*Registry, *policy.Policy) {
	home, err := filepath.EvalSymlinks(t.TempDir())
	h.Must(t, err)
	h.Must(t, os.MkdirAll(home+"/app/dir", 0o755))
	mounts, err := watch.NewMounts()
	h.Must(t, err)
	t.Cleanup(mounts.Close)
	options := held.Options{State: project.Dir(home + "/state"), Home: home, IsPlaceholder: func(string) bool { return false }}
	g := New(Options{History: history.Options{Options: options}, Mounts: mounts, Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(g.Close)
	return g, &policy.Policy{Project: home + "/app", History: 1 << 30}
}

func TestWithoutInotifyEveryCheckpointLooksAtAll(t *testing.T) {
	g, p := newRegistry(t)
	g.watcher.Close()
	g.watcher = nil
	file := p.Project + "/dir/file"
	for _, content := range []string{"first", "second"} {
		h.Must(t, os.WriteFile(file, []byte(content), 0o644))
		run := g.Begin(Terms{Policy: p, Argv: []string{"rm"}, Awaited: true})
		h.Equal(t, len(run.Await(t.Context(), nil)), 0)
		h.Must(t, os.Remove(file))
		run.End()
		_, err := g.Undo(t.Context(), Project{p.Project, p}, api.Undo{})
		h.Must(t, err)
		restored, _ := os.ReadFile(file)
		h.Equal(t, string(restored), content)
	}
}

func TestACommandDoesNotWaitBehindOneThatHasGivenUp(t *testing.T) {
	g, p := newRegistry(t)
	r := g.join(p.Project)
	defer g.leave(r)
	h.Must(t, r.lock(t.Context()))
	r.progress = &history.Progress{}
	r.progress.Unsaved.Store(9)
	r.progress.Overtake()
	run := g.Begin(Terms{Policy: p, Argv: []string{"true"}})
	h.Contains(t, strings.Join(run.Await(t.Context(), nil), ""), "has not saved all of the project yet (0 of 9 files)")
	run.End()
	r.unlock()
}
