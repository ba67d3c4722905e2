package policy

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/roster"
	"opencode-pty-supervisor/sandbox"
	h "opencode-pty-supervisor/test/harness"
)

// A scratchHome has a resolver, and the repository ~/app. Its methods take paths in
// which ~ stands for the home.
type scratchHome struct {
	*Resolver
	t *testing.T
}

func newScratchHome(t *testing.T, config string, files ...string) scratchHome {
	home := newProbe().follow(t.TempDir()).real + "/home"
	host := Host{Home: home, ConfigFile: home + "/.config/opencode-pty/config.toml", StateDir: home + "/.local/state/opencode-pty", lang: "C", ram: 8 << 30}
	host.ExposureMark = func(tree string) string { return host.StateDir + "/exposed" + tree + ".mark" }
	s := scratchHome{NewResolver(host), t}
	s.write(host.ConfigFile, config)
	s.write("~/app/.git/HEAD", "ref: refs/heads/main\n")
	for _, file := range append(files, "~/app/.git/config", "~/app/.git/hooks/pre-commit", "~/app/.git/objects/file", "~/app/.git/refs/file", "~/app/src/file") {
		s.write(file, "")
	}
	return s
}

func (s scratchHome) path(name string) string { return strings.Replace(name, "~", s.host.Home, 1) }

func (s scratchHome) write(name, content string) {
	s.t.Helper()
	h.Must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	h.Must(s.t, os.WriteFile(s.path(name), []byte(content), 0o644))
}

func (s scratchHome) policy(dir string, flags api.Flags) *Policy {
	s.t.Helper()
	p, err := s.Resolve(Request{Dir: s.path(dir), Flags: flags})
	h.Must(s.t, err)
	return p
}

// wantAccess checks what the policy's plan does with each of the host's paths.
func (s scratchHome) wantAccess(p *Policy, want map[string]string) {
	s.t.Helper()
	plan := p.Plan(Storage{})
	for name, access := range want {
		if got := accessTo(plan, s.path(name)); got != access {
			s.t.Errorf("%s is %s, want %s", name, got, access)
		}
	}
}

// accessTo applies the mounts and then the guards, in order, as a sandbox does.
func accessTo(plan sandbox.Plan, path string) string {
	access := "absent"
	for _, m := range plan.Mounts {
		switch {
		case !within(path, m.Path):
		case m.Source != m.Path:
			access = "absent"
		case m.Kind == sandbox.MountWritable:
			access = "writable"
		default:
			access = "read-only"
		}
	}
	for _, g := range plan.Guards {
		switch {
		case !within(path, g.Path):
		case g.Kind == sandbox.GuardHide:
			return "hidden"
		case g.Kind == sandbox.GuardFreeze && access != "absent":
			access = "read-only"
		case g.Kind == sandbox.GuardHold && g.Source == "":
			access = "held"
		case g.Kind == sandbox.GuardHold:
			access = "writable"
		}
	}
	return access
}

func TestWhichDirectoryIsTheProject(t *testing.T) {
	s := newScratchHome(t, "", "~/plain/sub/file", "~/.git/HEAD")
	h.Must(t, os.Symlink("app", s.path("~/link")))
	for _, test := range []struct{ dir, flag, want string }{
		{"~/app", "", "~/app"},
		{"~/app/src", "", "~/app"},
		{"~/plain/sub", "", "~/plain/sub"}, // a repository of the whole home does not count
		{"~/app/src", "~/app/src", "~/app/src"},
		{"~/plain", "~/link", "~/app"},
	} {
		if got := s.policy(test.dir, api.Flags{Scope: api.Scope{Project: s.path(test.flag)}}).Project; got != s.path(test.want) {
			t.Errorf("%+v: the project is %s", test, got)
		}
	}
}

// The owner of a .git decides whether it makes a project.
func TestAProbeNoticesANewOwner(t *testing.T) {
	h.NeedRoot(t)
	dir, probe := t.TempDir(), newProbe()
	probe.follow(dir)
	h.Equal(t, probe.holds(), true)
	h.Must(t, os.Chown(dir, 4242, 4242))
	h.Equal(t, probe.holds(), false)
}

func TestRefusedRequests(t *testing.T) {
	s := newScratchHome(t, "[profile.web]", "~/.local/state/opencode-pty/homes/file")
	inProject := func(dir string) api.Flags { return api.Flags{Scope: api.Scope{Project: s.path(dir)}} }
	for _, test := range []struct {
		flags  api.Flags
		reason string
	}{
		{inProject("/"), "the whole system"},
		{inProject("~"), "it is your home"},
		{inProject("~/.."), "it holds your home"},
		{inProject("/etc"), "shared with the rest of the host"},
		{inProject("~/.local/state/opencode-pty/homes"), "private homes"},
		{inProject("~/app/src/file"), "not a directory"},
		{inProject("app"), "not an absolute path"},
		{api.Flags{Scope: api.Scope{Profile: "other"}}, "use one of browser, web"},
		{api.Flags{RW: []string{s.path("~")}}, "it is your home"},
		{api.Flags{RO: []string{"/proc"}}, "is refused"},
		{api.Flags{RO: []string{s.path("~/missing")}}, "does not exist"},
		{api.Flags{Memory: "lots"}, "--memory"},
		{api.Flags{Pids: new(int64(-1))}, "--pids"},
		{api.Flags{Allow: []string{"a b.test"}}, "--allow"},
		{api.Flags{Publish: []string{"65536"}}, "--publish"},
	} {
		if _, err := s.Resolve(Request{Dir: s.path("~/app"), Flags: test.flags}); err == nil || !strings.Contains(err.Error(), test.reason) {
			t.Errorf("%+v gave %v, want %q", test.flags, err, test.reason)
		}
	}
}

func TestLayersAddListsAndReplaceValues(t *testing.T) {
	s := newScratchHome(t, `
pids = 100
allow = ["top.test:1"]
[profile.web]
pids = 200
allow = ["profile.test:1"]
[project."~/app"]
pids = 300
allow = ["project.test:1"]
`, "~/lib/file")
	web := api.Scope{Profile: "web"}
	for _, test := range []struct {
		dir   string
		flags api.Flags
		pids  int64
		allow string
	}{
		{"~/lib", api.Flags{}, 100, "[top.test:1]"},
		{"~/lib", api.Flags{Scope: web}, 200, "[top.test:1 profile.test:1]"},
		{"~/app", api.Flags{Scope: web}, 300, "[top.test:1 profile.test:1 project.test:1]"},
		{"~/app", api.Flags{Pids: new(int64(400)), Allow: []string{"flag.test:1"}}, 400, "[top.test:1 project.test:1 flag.test:1]"},
	} {
		p := s.policy(test.dir, test.flags)
		h.Equal(t, p.Pids, Limit[int64]{test.pids, true})
		h.Equal(t, fmt.Sprint(p.Network.Allow), test.allow)
	}
}

func TestDefaults(t *testing.T) {
	s := newScratchHome(t, "")
	h.Must(t, os.Remove(s.host.ConfigFile))
	p := s.policy("~/app", api.Flags{})
	h.Equal(t, p.Memory, Limit[int64]{Value: 4 << 30})
	h.Equal(t, p.Pids, Limit[int64]{Value: 4096})
	h.Equal(t, p.CPUs, Limit[float64]{})
	h.Equal(t, p.Grace, time.Second)
	h.Equal(t, p.Network.IsEmpty(), true)
	h.Equal(t, p.Clipboard, false)
	h.Equal(t, p.Plan(Storage{}).Nested, false)
	h.Equal(t, s.policy("~/app", api.Flags{Scope: api.Scope{Profile: "browser"}}).Plan(Storage{}).Nested, true)
}

// A mapping in a grant would outlast its removal from the config.
func TestTheConfigsMappingsAreRoutesAndAFlagsAreGranted(t *testing.T) {
	p := newScratchHome(t, `add_hosts = ["config.test:192.0.2.1"]`).policy("~/app", api.Flags{AddHosts: []string{"flag.test:192.0.2.2"}})
	h.Equal(t, fmt.Sprint(p.Routes.Hosts), "[config.test:192.0.2.1]")
	h.Equal(t, fmt.Sprint(p.Network.Hosts), "[flag.test:192.0.2.2]")
}

func TestWhatSessionsGetOfTheHostsFiles(t *testing.T) {
	for name, test := range map[string]struct {
		config string
		want   map[string]string
	}{
		"default": {"", map[string]string{
			"~/app/src/file": "writable", "~/app/.env": "writable", "~/app/.git/objects": "writable",
			"~/app/.git/config": "held", "~/app/.git/hooks/pre-commit": "held", "~/app/.mcp.json": "held",
			"~/app/.claude/any": "held", "~/app/.claude/worktrees/a/file": "writable", "~/app/.claude/node_modules/x": "read-only",
			"/usr/bin": "read-only", "~/.ssh/key": "absent", "~/data/file": "absent", "~/.config/opencode-pty/config.toml": "absent",
		}},
		"ro":            {`ro = ["~/data", "~/missing"]`, map[string]string{"~/data/file": "read-only", "~/missing": "absent"}},
		"rw":            {`rw = ["~/data"]`, map[string]string{"~/data/file": "writable"}},
		"both":          {"ro = [\"~/data\"]\nrw = [\"~/data\"]", map[string]string{"~/data/file": "read-only"}},
		"hide":          {`hide = [".env", "*/file"]`, map[string]string{"~/app/.env": "hidden", "~/app/src/file": "hidden", "~/app/src": "writable"}},
		"unprotect":     {`unprotect = [".git/config"]`, map[string]string{"~/app/.git/config": "writable", "~/app/.git/hooks/pre-commit": "held"}},
		"read-only git": {`git = "read-only"`, map[string]string{"~/app/.git/objects": "read-only", "~/app/.git/config": "read-only", "~/app/src/file": "writable"}},
		"opty's own files": {`rw = ["~/.config", "~/.local"]`, map[string]string{
			"~/.config/opencode-pty/config.toml": "read-only", "~/.local/state/opencode-pty/homes": "hidden",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScratchHome(t, test.config, "~/app/.env", "~/app/.mcp.json", "~/app/.claude/worktrees/a/file", "~/app/.claude/node_modules/x",
				"~/.ssh/key", "~/data/file", "~/.local/state/opencode-pty/homes/file")
			s.wantAccess(s.policy("~/app", api.Flags{}), test.want)
		})
	}
}

func TestAProjectInsideAnotherInheritsOnlyItsRestrictions(t *testing.T) {
	s := newScratchHome(t, `
[project."~/app"]
allow = ["api.test"]
rw = ["~/data"]
hide = ["src/.env"]
`, "~/data/file", "~/app/src/.env")
	p := s.policy("~/app/src", api.Flags{Scope: api.Scope{Project: s.path("~/app/src")}})
	h.Equal(t, p.Network.IsEmpty(), true)
	s.wantAccess(p, map[string]string{"~/app/src/.env": "hidden", "~/data/file": "absent"})
}

func TestATreeIsRefusedThroughASymlinkThatSessionsCouldChange(t *testing.T) {
	s := newScratchHome(t, "", "~/data/file", "~/exposed/file", "~/untouched/file")
	s.write(s.host.ExposureMark(s.path("~/exposed")), "")
	for link, refused := range map[string]bool{"~/app/link": true, "~/exposed/link": true, "~/untouched/link": false} {
		h.Must(t, os.Symlink(s.path("~/data"), s.path(link)))
		_, err := s.Resolve(Request{Dir: s.path("~/app"), Flags: api.Flags{RO: []string{s.path(link)}}})
		if refused {
			h.Contains(t, fmt.Sprint(err), "leads through the symlink")
		} else {
			h.Must(t, err)
		}
	}
}

func TestAPolicyFollowsTheFilesThatItWasMadeFrom(t *testing.T) {
	s := newScratchHome(t, "")
	s.wantAccess(s.policy("~/app", api.Flags{}), map[string]string{"~/app/src/file": "writable", "~/app/.mcp.json": "writable"})

	s.write("~/app/.mcp.json", "")
	s.wantAccess(s.policy("~/app", api.Flags{}), map[string]string{"~/app/.mcp.json": "held"})

	s.write(s.host.ConfigFile, `hide = ["src/file"]`)
	s.wantAccess(s.policy("~/app", api.Flags{}), map[string]string{"~/app/src/file": "hidden"})

	s.write(s.host.ConfigFile, "\nhdie = []")
	_, err := s.Resolve(Request{Dir: s.path("~/app")})
	h.Contains(t, fmt.Sprint(err), s.host.ConfigFile+":2", "hdie")
}

func TestAPolicyDoesNotDependOnGitsEverydayFiles(t *testing.T) {
	s := newScratchHome(t, "")
	p := s.policy("~/app", api.Flags{})
	for name, want := range map[string]bool{"index.lock": false, "ORIG_HEAD": false, "config": true, "commondir": true, "hooks/pre-push": true} {
		if got := p.DependsOn(s.path("~/app/.git/" + name)); got != want {
			t.Errorf("DependsOn(%s) = %v, want %v", name, got, want)
		}
	}
}

func TestWhichVariablesPass(t *testing.T) {
	p := newScratchHome(t, `env = ["EDITOR", "CI=1"]`).policy("~/app", api.Flags{})
	environ := []string{"TZ=UTC", "LC_TIME=C", "CC=clang", "EDITOR=vi", "CI=0", "API_TOKEN=secret", "HOME=/elsewhere"}
	for name, test := range map[string]struct {
		launch api.Launch
		want   string
	}{
		"from a shell":   {api.Launch{Environ: environ}, "CC=clang CI=1 EDITOR=vi LC_TIME=C TZ=UTC"},
		"fixed":          {api.Launch{Environ: environ, FixedEnv: true}, "CC=clang CI=1 EDITOR=vi"},
		"no environment": {api.Launch{}, "CI=1"},
		"named by flags": {api.Launch{Environ: environ, FixedEnv: true, Env: []string{"API_TOKEN", "CI=2"}}, "API_TOKEN=secret CC=clang CI=2 EDITOR=vi"},
	} {
		t.Run(name, func(t *testing.T) {
			env, err := p.Env(&test.launch)
			h.Must(t, err)
			h.Equal(t, LookupEnv(env, "HOME"), p.host.Home)
			passed := filterEnv(env, []string{"TZ", "LC_TIME", "CC", "EDITOR", "CI", "API_TOKEN"})
			h.Equal(t, strings.Join(slices.Sorted(slices.Values(passed)), " "), test.want)
			h.Lacks(t, fmt.Sprint(p.Describe(env)), "=secret", "clang")
		})
	}
}

// The roster's placeholders take only names that are free. Those in use must be held.
func TestEveryAgentsSettingsAreHeld(t *testing.T) {
	for _, agent := range roster.All {
		for _, name := range agent.Settings {
			if !isHeldSetting(strings.TrimSuffix(name, "/")) {
				t.Errorf("%s loads %s, which heldSettings lacks", agent.Title, name)
			}
		}
	}
}
