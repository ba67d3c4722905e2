package workspace

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/sandbox"
	h "opencode-pty-supervisor/test/harness"
)

func TestWhoSharesAWorkspace(t *testing.T) {
	f := newFixture(t)
	app := f.policy("app", api.Flags{})
	f.run(app, "echo shared > /tmp/note")
	for name, test := range map[string]struct {
		terms Terms
		want  string
	}{
		"the same policy": {Terms{Policy: app}, "shared"},
		"other flags":     {Terms{Policy: f.policy("app", api.Flags{Allow: []string{"api.test"}})}, "shared"},
		"another profile": {Terms{Policy: f.policy("app", api.Flags{Scope: api.Scope{Profile: "other"}})}, "none"},
		"another project": {Terms{Policy: f.policy("lib", api.Flags{})}, "none"},
		"a private lease": {Terms{Policy: app, Private: true}, "none"},
	} {
		if got := f.hold(test.terms).run(readNote); got != test.want {
			t.Errorf("%s finds %q in /tmp, want %q", name, got, test.want)
		}
	}
}

func TestReleaseRevokesOnlyItsOwnGrants(t *testing.T) {
	f := newFixture(t)
	plain, allowing := f.policy("app", api.Flags{}), f.policy("app", api.Flags{Allow: []string{"api.test"}})
	first, second := f.hold(Terms{Policy: allowing}), f.hold(Terms{Policy: allowing})
	first.release()
	h.Equal(t, f.run(plain, lookUp), "allowed")
	h.Equal(t, len(f.Denials(plain)), 0)

	second.release()
	h.Equal(t, f.run(plain, lookUp), "blocked")
	h.Equal(t, f.Denials(plain)[0].Host, "api.test")
}

func TestAPrivateWorkspaceEndsWithItsLease(t *testing.T) {
	f := newFixture(t)
	lease := f.hold(Terms{Policy: f.policy("app", api.Flags{}), Private: true})
	h.Equal(t, f.Count(), 0)
	h.Equal(t, lease.workspace.isDead(), false)
	lease.release()
	f.awaitEnd(lease.workspace)
}

func TestAFailedLeaseHoldsNothing(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	h.Must(t, err)
	defer taken.Close()
	f := newFixture(t)
	port := strconv.Itoa(taken.Addr().(*net.TCPAddr).Port)

	_, err = f.Lease(t.Context(), Terms{Policy: f.policy("app", api.Flags{Allow: []string{"api.test"}, Publish: []string{port}})})
	h.Contains(t, fmt.Sprint(err), "cannot publish port "+port)
	h.Equal(t, f.run(f.policy("app", api.Flags{}), lookUp), "blocked")
	f.CloseIdle("", "")
	h.Equal(t, f.Count(), 0)
}

func TestALeaseThatWaitsCanBeGivenUp(t *testing.T) {
	f := newFixture(t)
	app := f.policy("app", api.Flags{})
	f.run(app, "true")
	f.CloseIdle("", "")
	homes, _ := filepath.Glob(f.host.StateDir + "/homes/*")
	h.Equal(t, len(homes), 1)
	lock, err := os.Open(homes[0])
	h.Must(t, err)
	defer lock.Close()
	h.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))

	ctx, cancel := context.WithCancelCause(t.Context())
	failure, errLeft := make(chan error, 1), errors.New("the client left")
	go func() {
		_, err := f.Lease(ctx, Terms{Policy: app})
		failure <- err
	}()
	h.Equal(t, f.run(f.policy("lib", api.Flags{}), "echo ran"), "ran")
	cancel(errLeft)
	if err := <-failure; !errors.Is(err, errLeft) {
		t.Fatalf("got %v, want the cause of the cancellation", err)
	}

	h.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_UN))
	h.Equal(t, f.run(app, "echo ran"), "ran")
}

func TestAReplacedProjectIsAnotherProject(t *testing.T) {
	f := newFixture(t)
	old := f.policy("app", api.Flags{})
	f.run(old, "echo old > /tmp/note")
	h.Must(t, os.Rename(old.Project, old.Project+".old"))

	h.Equal(t, f.run(f.policy("app", api.Flags{}), readNote), "none")
	h.Equal(t, f.Count(), 1)
	if _, err := f.Lease(t.Context(), Terms{Policy: old}); !errors.Is(err, sandbox.ErrStale) {
		t.Fatalf("the old directory's policy gave %v, want ErrStale", err)
	}
}

func TestProtectGuardsAPathThatAppearedLater(t *testing.T) {
	f := newFixture(t)
	app := f.policy("app", api.Flags{})
	guarded, control := f.hold(Terms{Policy: app}), f.hold(Terms{Policy: app})
	f.write(app.Project+"/opencode.json", "{}")
	guarded.Ward.Freeze([]string{app.Project + "/opencode.json"})

	const look = "test -w opencode.json && echo writable || echo read-only"
	h.Equal(t, guarded.run(look), "read-only")
	h.Equal(t, control.run(look), "writable")
}

func TestAGuardReturnsAfterTheHostReplacesItsFile(t *testing.T) {
	f := newFixture(t)
	path := f.host.Home + "/app/opencode.json"
	f.write(path, "old")
	lease := f.hold(Terms{Policy: f.policy("app", api.Flags{})})

	f.write(path+".new", "new")
	h.Must(t, os.Rename(path+".new", path))
	lease.FlushGuards()
	lease.Ward.CatchUp()

	h.Equal(t, lease.run("cat opencode.json; echo held > opencode.json"), "new")
	content, err := os.ReadFile(path)
	h.Must(t, err)
	h.Equal(t, string(content), "new")
}
