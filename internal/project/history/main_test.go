package history

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/project"
	"opencode-pty-supervisor/internal/project/held"
	h "opencode-pty-supervisor/test/harness"
)

// A fixture is a store, without a supervisor around it.
type fixture struct {
	*Store
	t *testing.T
}

func newFixture(t *testing.T) *fixture {
	home, err := filepath.EvalSymlinks(t.TempDir())
	h.Must(t, err)
	h.Must(t, os.Mkdir(home+"/app", 0o755))
	options := held.Options{State: project.Dir(home + "/state"), Home: home, IsPlaceholder: func(string) bool { return false }}
	f := &fixture{Options{options}.Open(home + "/app"), t}
	t.Cleanup(f.Close)
	return f
}

func (f *fixture) sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.project, []string{"HOME=" + f.Home, "PATH=" + os.Getenv("PATH")}
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func request(commands ...string) Request {
	r := Request{Full: true, Watch: func(string, uint64, bool) {}, CanWrite: func(string) bool { return false }, Progress: &Progress{}}
	for _, command := range commands {
		r.Runs = append(r.Runs, Run{Command: command})
	}
	return r
}

func (f *fixture) save(r Request) Result {
	f.t.Helper()
	result, err := f.Checkpoint(context.Background(), r)
	h.Must(f.t, err)
	return result
}

// run records a script as a session's.
func (f *fixture) run(script string) {
	f.t.Helper()
	f.save(request())
	f.sh(script)
	f.save(request(script))
}

func (f *fixture) undo(id int64) api.Undone {
	f.t.Helper()
	f.save(request())
	outcome, err := f.Undo(context.Background(), api.Undo{Choice: api.Choice{ID: id}}, request())
	h.Must(f.t, err)
	return outcome
}

func (f *fixture) entries() api.Entries {
	f.t.Helper()
	page, err := f.List(0)
	h.Must(f.t, err)
	return page
}
