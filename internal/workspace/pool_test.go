package workspace

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"slices"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/netrule"
	h "opencode-pty-supervisor/test/harness"
)

// use leaves a note in a project's /tmp, and returns its workspace, now idle.
func (f *fixture) use(p *policy.Policy) *workspace {
	f.t.Helper()
	lease := f.hold(Terms{Policy: p})
	lease.run("echo kept > /tmp/note")
	return lease.workspace
}

// crowd leaves as many other workspaces idle as the pool keeps.
func (f *fixture) crowd() {
	f.t.Helper()
	for i := range maxIdleWorkspaces {
		f.use(f.policy(fmt.Sprint("other", i), api.Flags{}))
	}
}

func (f *fixture) allow(p *policy.Policy) {
	f.t.Helper()
	rule, err := netrule.ParseRule("api.test")
	h.Must(f.t, err)
	h.Must(f.t, f.Grant(f.t.Context(), p, netrule.Grant{Allow: []netrule.Rule{rule}}))
}

// publish picks a port below the ephemeral range, where no other test's client lands.
func (f *fixture) publish(p *policy.Policy) uint16 {
	f.t.Helper()
	var err error
	for range 100 {
		port := uint16(10000 + rand.IntN(10000))
		if err = f.Grant(f.t.Context(), p, netrule.Grant{Publish: []uint16{port}}); err == nil {
			return port
		}
	}
	f.t.Fatal(err)
	return 0
}

func TestGrantsAndTmpOutlastTheWorkspace(t *testing.T) {
	for name, end := range map[string]func(*fixture, *workspace){
		"evicted": func(f *fixture, _ *workspace) { f.crowd() },
		"killed":  func(_ *fixture, w *workspace) { w.process.Close() },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			app := f.policy("app", api.Flags{})
			h.Equal(t, f.run(app, lookUp), "blocked")
			f.allow(app)
			first := f.use(app)

			end(f, first)
			f.awaitEnd(first)

			h.Equal(t, f.run(app, lookUp+";"+readNote), "allowed\nkept")
			h.Equal(t, f.run(f.policy("app", api.Flags{Scope: api.Scope{Profile: "other"}}), lookUp), "blocked")
		})
	}
}

func TestEvictionSparesAWorkspaceThatIsNeeded(t *testing.T) {
	for name, need := range map[string]func(*fixture, *policy.Policy){
		"leased":     func(f *fixture, p *policy.Policy) { f.hold(Terms{Policy: p}) },
		"publishing": func(f *fixture, p *policy.Policy) { f.publish(p) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			app := f.policy("app", api.Flags{})
			needed := f.use(app)
			need(f, app)
			unneeded := f.use(f.policy("lib", api.Flags{}))

			f.crowd()
			f.awaitEnd(unneeded)

			h.Equal(t, f.use(app), needed)
		})
	}
}

func TestANewWorkspacePublishesTheSamePorts(t *testing.T) {
	f := newFixture(t)
	app := f.policy("app", api.Flags{})
	// A process that is being forked has a copy of every listener, and so keeps a closed
	// one's port in use. With the standby taken and no command run, none is being forked.
	(<-f.facilities.standby.ready).close()
	kept, lost := f.publish(app), f.publish(app)
	first := f.hold(Terms{Policy: app})
	first.release()
	first.workspace.close()
	usurper, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", lost))
	h.Must(t, err)
	defer usurper.Close()

	lease := f.hold(Terms{Policy: app})
	if got := lease.Published(); !slices.Equal(got, []uint16{kept}) {
		t.Fatalf("published %v, want only %d", got, kept)
	}
	h.Contains(t, fmt.Sprint(lease.Notices), fmt.Sprintf("port %d is no longer published", lost))
	h.Equal(t, len(f.hold(Terms{Policy: app}).Notices), 0)
}

func TestCloseIdleEndsOnlyTheUnusedTenantsThatItNames(t *testing.T) {
	f := newFixture(t)
	app, lib := f.policy("app", api.Flags{}), f.policy("lib", api.Flags{})
	f.allow(app)
	f.use(app)
	f.use(lib)

	lease := f.hold(Terms{Policy: app})
	f.CloseIdle(app.Project, "")
	h.Equal(t, lease.run(lookUp+";"+readNote), "allowed\nkept")

	f.CloseIdle(app.Project, "")
	h.Equal(t, f.run(app, lookUp+";"+readNote), "blocked\nnone")
	h.Equal(t, f.run(lib, readNote), "kept")

	f.CloseIdle("", "")
	scratch, err := os.ReadDir(f.host.StateDir + "/scratch")
	h.Must(t, err)
	h.Equal(t, len(scratch), 0)
	h.Equal(t, f.Count(), 0)
}
