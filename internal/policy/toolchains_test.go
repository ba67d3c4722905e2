package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/sandbox"
	h "opencode-pty-supervisor/test/harness"
)

func (s scratchHome) programs(names ...string) {
	for _, name := range names {
		s.write(name, "#!/bin/sh\n")
		h.Must(s.t, os.Chmod(s.path(name), 0o755))
	}
}

func (s scratchHome) link(name, target string) {
	h.Must(s.t, os.MkdirAll(filepath.Dir(s.path(name)), 0o755))
	h.Must(s.t, os.Symlink(s.path(target), s.path(name)))
}

func (s scratchHome) expose(dir string) { s.write(s.host.ExposureMark(s.path(dir)), "") }

// with returns the policy and the variables of a session in ~/app.
func (s scratchHome) with(environ ...string) (*Policy, []string) {
	s.t.Helper()
	for i := range environ {
		environ[i] = strings.ReplaceAll(environ[i], "~", s.host.Home)
	}
	p, err := s.Resolve(Request{Dir: s.path("~/app"), Environ: environ})
	h.Must(s.t, err)
	env, err := p.Env(&api.Launch{Environ: environ})
	h.Must(s.t, err)
	return p, env
}

// wantShown checks which of the host's paths sessions find. A leading ! means that they must not.
func (s scratchHome) wantShown(p *Policy, names ...string) {
	s.t.Helper()
	for _, name := range names {
		name, absent := strings.CutPrefix(name, "!")
		covered := slices.ContainsFunc(p.guards, func(g sandbox.Guard) bool {
			return (hides(g) || g.Kind == sandbox.GuardReplace) && within(s.path(name), g.Path)
		})
		if shown := p.builder().reaches(s.path(name)) && !covered; shown == absent {
			s.t.Errorf("%s is shown: %t", name, shown)
		}
	}
}

func (p *Policy) builder() *builder { return &builder{Policy: p} }

func TestTheTableShowsNoCredentialStore(t *testing.T) {
	for _, row := range toolchains {
		for _, path := range row.paths {
			for _, store := range credentialStores {
				if within(path, store) || within(store, path) {
					t.Errorf("%s shows %s, and so %s", row.name, path, store)
				}
			}
		}
		for _, inner := range slices.Concat(row.secrets, row.rewritten) {
			if !slices.ContainsFunc(row.paths, func(path string) bool { return within(inner, path) }) {
				t.Errorf("%s does not show %s", row.name, inner)
			}
		}
	}
}

func TestUnusedToolchainsCostALaunchNothing(t *testing.T) {
	s := newScratchHome(t, "")
	checked := func() (paths []string) {
		p, _ := s.with("PATH=/usr/bin:~/elsewhere/bin")
		for path, n := range p.probe.seen {
			if n.exists() {
				paths = append(paths, path)
			}
		}
		return slices.Sorted(slices.Values(paths))
	}
	before := checked()
	s.programs("~/bin/tool", "~/.rbenv/shims/ruby", "~/miniforge3/conda-meta/history", "~/.pixi/bin/pixi", "~/elsewhere/bin/sh")
	s.Resolver = NewResolver(s.host)
	h.Equal(t, strings.Join(checked(), "\n"), strings.Join(before, "\n"))
}

func TestCondaInstallationIsShownWithoutItsSecrets(t *testing.T) {
	s := newScratchHome(t, "", "~/miniforge3/conda-meta/history", "~/miniforge3/pkgs/urls.txt", "~/anaconda/bin/notes",
		"~/miniforge3/envs/a/etc/conda/activate.d/env_vars.sh", "~/miniforge3/envs/a/conda-meta/history")
	s.write("~/miniforge3/.condarc", "channels: [https://example.com/open]")
	s.write("~/miniforge3/envs/a/.condarc", "channels: [https://example.com/t/canary/private]")
	s.write("~/miniforge3/envs/a/conda-meta/state", `{"env_vars": {"API_KEY": "canary", "CC": "clang"}}`)
	p, env := s.with("PATH=~/miniforge3/envs/a/bin:~/anaconda/bin", "CONDA_PREFIX=~/miniforge3/envs/a", "CONDA_DEFAULT_ENV=a", "API_KEY=canary")
	s.wantShown(p, "~/miniforge3/.condarc", "~/miniforge3/envs/a/conda-meta/history", "!~/miniforge3/pkgs/urls.txt", "!~/anaconda/bin/notes",
		"!~/miniforge3/envs/a/.condarc", "!~/miniforge3/envs/a/conda-meta/state", "!~/miniforge3/envs/a/etc/conda/activate.d/env_vars.sh")
	h.Equal(t, LookupEnv(env, "CONDA_DEFAULT_ENV"), "a")
	h.Contains(t, strings.Join(p.Once, "\n"), "sets API_KEY, which", "-e NAME")
	h.Lacks(t, strings.Join(slices.Concat(env, p.Once), "\n"), "canary")
}

func TestWhichActiveEnvironmentsAreShown(t *testing.T) {
	for variable, marker := range map[string]string{"CONDA_PREFIX": "conda-meta/history", "VIRTUAL_ENV": "pyvenv.cfg"} {
		s := newScratchHome(t, `hide = ["~/hidden"]`, "~/plain/bin/file")
		for _, dir := range []string{"~/envs/a", "~/other/env", "~/.aws", "~/.config", "~/hidden/env", "~"} {
			s.write(dir+"/"+marker, "")
			s.programs(dir + "/bin/python3")
		}
		s.expose("~/other")
		s.link("~/app/planted", "~/envs/a")
		s.link("~/plain/"+marker, "~/envs/a/"+marker)
		for _, dir := range []string{"~/envs/a", "~/other/env", "~/.aws", "~/.config", "~/hidden/env", "~", "~/plain"} {
			p, env := s.with(variable+"="+dir, "CONDA_SHLVL=1")
			h.Equal(t, p.builder().reaches(s.path(dir+"/bin")), dir == "~/envs/a")
			h.Equal(t, LookupEnv(env, "CONDA_SHLVL") != "", dir == "~/envs/a" && variable == "CONDA_PREFIX")
		}
		p, _ := s.with(variable + "=~/app/planted")
		s.wantShown(p, "!~/envs/a/bin")
	}
}

func TestLinksShowOnlyWhatTheirProgramsNeed(t *testing.T) {
	s := newScratchHome(t, `hide = ["~/private"]`, "~/tools/notes", "~/opt/ed/lib/a.so", "~/opt/ed/share/ed/help", "~/opt/ed/share/letters",
		"~/dotfiles/.git/HEAD", "~/dotfiles/lib/a", "~/other/lib/a", "~/.local/share/keyrings/login", "~/.local/lib/a")
	s.link("~/.gnupg", "~/keys")
	s.link("~/opt/current", "~/opt/ed")
	s.link("~/other/planted", "~/tools/unasked")
	s.expose("~/other")
	s.programs("~/tools/unasked", "~/.nvm/versions/node/v22/bin/sibling")
	for name, target := range map[string]string{
		"one": "~/tools/one", "ed": "~/opt/ed/bin/ed", "dot": "~/dotfiles/bin/dot", "built": "~/other/bin/built", "node": "~/.nvm/versions/node/v22/bin/node",
		"ssh": "~/.ssh/helper", "gh": "~/.config/gh/helper", "gpg": "~/keys/helper", "hidden": "~/private/tool",
	} {
		s.programs(target)
		s.link("~/bin/"+name, target)
	}
	for name, target := range map[string]string{"home": "~", "dir": "~/tools", "text": "~/tools/notes", "planted": "~/other/planted", "loop": "loop", "new": "../opt/current/bin/ed"} {
		s.link("~/bin/"+name, target)
	}
	p, _ := s.with("PATH=~/bin")
	s.wantShown(p, "~/tools/one", "!~/tools/notes", "!~/tools/unasked", "!~/other/planted",
		"~/opt/ed/lib/a.so", "~/opt/ed/share/ed/help", "!~/opt/ed/share/letters", "~/opt/current/bin/ed", "~/opt/current/lib/a.so",
		"~/dotfiles/bin/dot", "!~/dotfiles/lib/a", "~/other/bin/built", "!~/other/lib/a", "~/.nvm/versions/node/v22/bin/sibling",
		"!~/.ssh/helper", "!~/.config/gh/helper", "!~/keys/helper", "!~/private/tool", "!~/.local/share/keyrings")

	s.expose("~/bin")
	p, _ = s.with("PATH=~/bin")
	s.wantShown(p, "~/bin/one", "!~/tools/one", "!~/opt/ed/bin/ed")
}

func TestABinDirectoryCannotStandForACredentialStore(t *testing.T) {
	s := newScratchHome(t, "", "~/.ssh/key")
	s.link("~/bin", ".ssh")
	p, _ := s.with("PATH=~/bin")
	s.wantShown(p, "!~/bin/key")
}

func TestAVirtualEnvironmentSelectsOnlyPythonsOfTheTable(t *testing.T) {
	s := newScratchHome(t, "")
	s.programs("~/.pyenv/versions/3.13/bin/python", "~/.local/share/uv/python/cpython/bin/python", "~/bin/python", "~/own/bin/python", "~/own/conda-meta/history")
	s.write("~/app/.venv/pyvenv.cfg", s.path("home = ~/bin\n")+s.path("home = ~/own/bin\n"))
	p, _ := s.with("PATH=/usr/bin")
	s.wantShown(p, "!~/.pyenv", "!~/bin", "!~/own/bin")

	s.link("~/app/.venv/bin/python", "~/.local/share/uv/python/cpython/bin/python")
	s.write("~/app/.venv/pyvenv.cfg", s.path("home = ~/.pyenv/versions/3.13/bin\n"))
	p, _ = s.with("PATH=/usr/bin")
	s.wantShown(p, "~/.pyenv/versions/3.13/bin/python", "~/.local/share/uv/python/cpython/bin/python")
}

func TestAVirtualEnvironmentGetsOnlyTheInterpreterOfConda(t *testing.T) {
	s := newScratchHome(t, "")
	for _, prefix := range []string{"~/miniforge3", "~/miniforge3/envs/a", "~/miniforge3/envs/b"} {
		s.programs(prefix+"/bin/python", prefix+"/lib/libpython.so", prefix+"/conda-meta/history", prefix+"/etc/conda/activate.d/keys.sh")
	}
	for _, prefix := range []string{"~/miniforge3", "~/miniforge3/envs/a"} {
		s.write("~/app/.venv/pyvenv.cfg", s.path("home = "+prefix+"/bin\n"))
		p, _ := s.with("PATH=/usr/bin")
		s.wantShown(p, prefix+"/bin/python", prefix+"/lib/libpython.so", "!"+prefix+"/etc/conda/activate.d/keys.sh", "!~/miniforge3/envs/b/bin/python")
	}
}

func TestALinkIntoARepositoryShowsOnlyItsProgram(t *testing.T) {
	s := newScratchHome(t, "", "~/work/.git/HEAD", "~/work/tool/lib/source")
	s.programs("~/work/tool/bin/tool")
	s.link("~/bin/tool", "~/work/tool/bin/tool")
	p, _ := s.with("PATH=~/bin")
	s.wantShown(p, "~/work/tool/bin/tool", "!~/work/tool/lib/source")
}

func TestSettingsThatAreNotCopiedAreSaid(t *testing.T) {
	s := newScratchHome(t, "", "~/.bundle/config", "~/.gradle/gradle.properties", "~/app/Gemfile", "~/app/poetry.lock")
	p, env := s.with("BUNDLE_FROZEN=true", "BUNDLE_GEMS__EXAMPLE__COM=canary", "PYTHONPATH=src:~/unseen:~/app/lib")
	h.Equal(t, len(p.Once), 1)
	h.Contains(t, p.Once[0], "~/.bundle/config do not apply")
	h.Equal(t, LookupEnv(env, "BUNDLE_FROZEN")+" "+LookupEnv(env, "PYTHONPATH"), "true src:"+s.path("~/app/lib"))
	h.Lacks(t, strings.Join(env, "\n"), "canary")
}

func TestAnActiveEnvironmentWithoutItsInterpreterIsSaid(t *testing.T) {
	for interpreter, said := range map[string]int{"~/own/bin/python3": 1, "~/.pyenv/versions/3/bin/python3": 0} {
		s := newScratchHome(t, "", "~/app/.venv/pyvenv.cfg")
		s.programs(interpreter, "~/.cargo/bin/python3")
		s.link("~/app/.venv/bin/python", interpreter)
		s.link("~/app/.venv/bin/python3", "python")
		p, _ := s.with("PATH=~/app/.venv/bin:~/.cargo/bin", "VIRTUAL_ENV=~/app/.venv")
		h.Equal(t, strings.Count(strings.Join(p.Once, ""), "sessions run ~/.cargo/bin/python3 instead"), said)
	}
}

func TestPnpmHome(t *testing.T) {
	s := newScratchHome(t, "", "~/.local/share/pnpm/global/5/.npmrc", "~/.local/share/pnpm/global/5/package.json", "~/.local/share/pnpm/notes")
	s.programs("~/.local/share/pnpm/tsc", "~/tools/tsc")
	p, env := s.with("PATH=~/.local/share/pnpm", "PNPM_HOME=~/.local/share/pnpm")
	s.wantShown(p, "~/.local/share/pnpm/tsc", "~/.local/share/pnpm/global/5/package.json", "!~/.local/share/pnpm/global/5/.npmrc", "!~/.local/share/pnpm/notes")
	h.Equal(t, LookupEnv(env, "PNPM_HOME"), s.path("~/.local/share/pnpm"))
	h.Equal(t, p.fixedPath()[0], s.path("~/.local/share/pnpm"))
	p, _ = s.with("PATH=~/tools", "PNPM_HOME=~/tools")
	s.wantShown(p, "!~/tools/tsc")
}

func TestALostProgramIsSaidIfAnotherRunsInstead(t *testing.T) {
	s := newScratchHome(t, `hide = ["~/hidden"]`, "~/py/lib/a", "~/text/cat")
	s.programs("~/py/bin/cat", "~/flat/cat", "~/unique/only-here", "~/.ssh/cat", "~/cat", "~/hidden/cat", "~/.cargo/bin/cat")
	s.link("~/same/cat", "/usr/bin/cat")
	s.link("~/bin/cat", "~/.ssh/cat")
	s.link("~/app/planted", "~/flat")
	s.link("~/via", "~/app/planted")
	for path, want := range map[string]string{
		"~/py/bin:/usr/bin":                `~/py/bin is on your PATH but not in the sandbox, so sessions run /usr/bin/cat instead. To use yours, add --ro "` + s.path("~/py") + `"`,
		"~/flat:~/py/bin:~/.cargo/bin":     `sessions run ~/.cargo/bin/cat instead. To use yours, add --ro "` + s.path("~/flat") + `"`,
		"~/.ssh:/usr/bin":                  "kept out on purpose",
		"~:/usr/bin":                       "kept out on purpose",
		"~/bin:/usr/bin":                   "~/bin/cat links to a program that is not in the sandbox, so sessions run /usr/bin/cat instead. It is kept out on purpose",
		"~/via:/usr/bin":                   "could have changed the symlink planted",
		"/usr/bin:~/py/bin:/bin":           "",
		"~/unique:~/text:~/same:/usr/bin":  "",
		"~/missing:.::~/hidden:/usr/bin":   "",
		"~/.cargo/bin:~/py/bin:/usr/bin:/": "",
	} {
		p, _ := s.with("PATH=" + path)
		if got := strings.Join(p.Once, "\n"); len(p.Once) != min(len(want), 1) || !strings.Contains(got, want) || strings.Contains(want, "purpose") && strings.Contains(got, "--ro") {
			t.Errorf("with %s: %q, want %q", path, p.Once, want)
		}
		h.Equal(t, len(p.Warnings), 0)
	}
}

func TestHookCachesLeaveOutPatchesAndFollowTheHost(t *testing.T) {
	s := newScratchHome(t, "", "~/.cache/pre-commit/db.db", "~/.cache/pre-commit/repo1/file", "~/.cache/pre-commit/patch1", "~/work/repos/a/file")
	p, _ := s.with("PREK_HOME=~/work")
	s.wantShown(p, "~/.cache/pre-commit/repo1/file", "!~/.cache/pre-commit/patch1", "!~/work/repos/a/file")

	s.write("~/.cache/pre-commit/repo2/file", "")
	later, _ := s.with("PREK_HOME=~/work")
	if s.wantShown(later, "~/.cache/pre-commit/repo2/file"); later.Caches[0].Name == p.Caches[0].Name {
		t.Error("the project keeps its copy of the database, which lacks the new hook")
	}
}

func TestMavenSettingsLoseOnlyTheirCredentials(t *testing.T) {
	home := furnish(t, map[string]string{"store/file": "", ".m2/settings.xml": `<?xml version="1.0" encoding="ISO-8859-1"?>
<settings xmlns="http://example.com/SETTINGS/1.0.0"><!-- caf` + "\xe9" + ` canary -->
  <localRepository>${user.home}/store</localRepository>
  <servers><server><id>corp</id><password>canary</password></server></servers>
  <mirrors>
    <mirror><id>corp</id><mirrorOf>central</mirrorOf><url>https://me:canary@maven.test/all</url></mirror>
    <mirror><id>opaque</id><mirrorOf>*</mirrorOf><url>${env.canary}</url></mirror>
  </mirrors>
  <profiles><profile><id>p</id><properties><key>canary</key></properties>
    <repositories><repository><id>extra</id><url>https://extra.test/?key=canary</url><snapshots><enabled>false</enabled></snapshots></repository></repositories>
  </profile></profiles>
  <activeProfiles><activeProfile>p</activeProfile></activeProfiles>
</settings>`})
	h.Contains(t, home.file("settings.xml"), "<id>corp</id>", "<url>https://maven.test/all</url>", "<id>opaque</id>", unknownRepository,
		"<id>extra</id>", "<enabled>false</enabled>", "<activeProfile>p</activeProfile>")
	h.Equal(t, home.Caches[0].Source, home.home+"/store")
	h.Contains(t, furnish(t, map[string]string{".m2/settings.xml": "<settings>"}).Once[0], "cannot be read as XML")
}
