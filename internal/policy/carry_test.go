package policy

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/harness"
)

// Each furnishing also checks that no canary reaches a session.

func TestNpmrcAsPeopleWriteIt(t *testing.T) {
	h := furnish(t, map[string]string{".npmrc": "\ufeffignore-scripts\r\nallow-git = none ; ask me@corp.test\nallow-scripts[]=a\nallow-scripts[]=b\n" +
		"@auth0:registry=https://a.test/\nallow-remote=\"none\"\nnot-yet-invented=false\nalways-auth=true\nnpm_canary123\notp=canary\n" +
		"allow-file=root\n[section]\nallow-file=all\n"})
	h.wantLines("npmrc", "ignore-scripts=true", "allow-git=none", "allow-scripts[]=a", "allow-scripts[]=b",
		"@auth0:registry=https://a.test/", "allow-remote=none", "not-yet-invented=false", "allow-file=root")
	harness.Lacks(t, h.file("npmrc"), "always-auth")
	harness.Equal(t, len(h.Warnings), 0)
}

func TestManagersVariables(t *testing.T) {
	passed := []string{
		"npm_config_ignore_scripts=true", "NPM_CONFIG_ALLOW_GIT=none", "npm_config_@corp:registry=https://a.test/", "PNPM_CONFIG_MINIMUM_RELEASE_AGE=1440",
		"YARN_ENABLE_SCRIPTS=0", "YARN_NPM_MINIMAL_AGE_GATE=3d", "PIP_REQUIRE_HASHES=1", "PIP_ONLY_BINARY=:all:", "UV_EXCLUDE_NEWER=7 days", "UV_OFFLINE=1",
		"CARGO_NET_OFFLINE=true", "CARGO_REGISTRY_DEFAULT=corp", "CONDA_CHANNELS=corp,other", "COREPACK_ENABLE_NETWORK=0",
	}
	h := furnish(t, map[string]string{".config/go/env": "GOFLAGS=-mod=vendor\n"}, append(slices.Clone(passed),
		"UV_INDEX=corp=https://u:canary@b.test/ https://c.test/?key=canary", "CARGO_REGISTRIES_MY_CORP_INDEX=sparse+https://canary@d.test/",
		"CONDA_CHANNEL_ALIAS=https://e.test/t/canary", "UV_INDEX_CORP_PASSWORD=canary", "CARGO_REGISTRY_TOKEN=canary", "YARN_NPM_AUTH_TOKEN=canary",
		"npm_config_//a.test/:_authToken=canary", "PIP_PROXY=http://u:canary@f.test", "BUN_CONFIG_TOKEN=canary", "GOFLAGS=",
		`PNPM_CONFIG__AUTH={"https://g.test": {"@org": {"authToken": "canary"}}}`)...)
	for _, variable := range passed {
		name, value, _ := strings.Cut(variable, "=")
		h.wantVariable(name, value)
	}
	h.wantVariable("UV_INDEX", "corp=https://b.test/ https://c.test/")
	h.wantVariable("CARGO_REGISTRIES_MY_CORP_INDEX", "sparse+https://d.test/")
	h.wantVariable("CONDA_CHANNEL_ALIAS", "https://e.test")
	h.wantVariable("GOFLAGS", "-mod=vendor")
	h.wantLines("auth.ini", "@org:registry=https://g.test")
}

func TestNestedLoginsStayOutside(t *testing.T) {
	h := furnish(t, map[string]string{
		".yarnrc.yml":              "approvedGitRepositories: []\nnpmScopes:\n  corp: {npmRegistryServer: 'https://a.test', npmAuthToken: canary, npmAlwaysAuth: true}\n",
		".bunfig.toml":             "[install.scopes]\ncorp = { url = 'https://b.test', token = 'canary' }\nother = 'https://u:canary@c.test'",
		".config/uv/uv.toml":       "[pip]\nindex-url = 'https://u:canary@d.test'\nrequire-hashes = true\n[extra-build-variables]\nx = { KEY = 'canary' }",
		".config/pnpm/config.yaml": "registries:\n  https://u:canary@e.test: {scopes: ['@corp'], token: canary}\n",
	})
	h.wantLines(".yarnrc.yml", "approvedGitRepositories: []")
	harness.Lacks(t, h.file(".yarnrc.yml"), "Auth")
	h.wantLines("uv.toml", "index-url = 'https://d.test'", "require-hashes = true")
	h.wantRegistries("e.test", "a.test", "b.test", "c.test", "d.test")
}

func TestWhatCannotBeCarriedIsSaid(t *testing.T) {
	for _, test := range []struct{ file, content, warning string }{
		{".npmrc", "registry=${CORP_REGISTRY}", "registry in ~/.npmrc holds a variable"},
		{".npmrc", "@corp:registry=https://u:canary/x@a.test", "@corp:registry in ~/.npmrc holds"},
		{".npmrc", "ignore-scripts=${STRICT}", `add env = ["STRICT"]`},
		{".pip/pip.conf", "[install]\nconstraint = ~/pins.txt", `pins.txt", which pip inside cannot see`},
		{".cargo/config.toml", "include = ['more.toml']", "include in ~/.cargo/config.toml cannot be copied"},
		{".yarnrc.yml", "npmAuthToken: [canary", "~/.yarnrc.yml do not apply inside, because it has a syntax error"},
		{".condarc/file", "", "~/.condarc do not apply inside, because opty cannot read it: it is a directory"},
		{".config/go/env", "GOPROXY=https://u:canary/@a.test", "go inside cannot use that proxy"},
	} {
		h := furnish(t, map[string]string{test.file: test.content, "pins.txt": ""})
		harness.Contains(t, strings.Join(h.Warnings, "\n"), test.warning)
		harness.Lacks(t, strings.Join(h.Warnings, "\n"), "canary", "--ro \""+h.host.Home+"/.")
	}

	files := map[string]string{".npmrc": "registry=${CORP_REGISTRY}"}
	furnish(t, files).wantLines("npmrc", "registry="+unusableSource)
	files[".config/opencode-pty/config.toml"] = `ro = ["~/.npmrc"]`
	harness.Equal(t, len(furnish(t, files).Warnings), 0)

	s := newScratchHome(t, "", "~/app/npmrc")
	harness.Must(t, os.Symlink("app/npmrc", s.path("~/.npmrc")))
	harness.Contains(t, strings.Join(s.policy("~/app", api.Flags{}).Warnings, "\n"), "~/.npmrc do not apply inside, because sessions can change")
}

func TestAnAliasWithATokenStaysOutside(t *testing.T) {
	h := furnish(t, map[string]string{".cargo/config.toml": "[alias]\nb = 'build'\np = 'publish --token canary'\nq = ['publish', '--token', 'canary']\n"})
	h.wantLines("config.toml", "[alias]", "b = 'build'")
	harness.Lacks(t, fmt.Sprint(h.mounts), "canary")
}

func TestWhichLaunchGetsWhichVariables(t *testing.T) {
	environ := []string{"NODE_ENV=test", "EDITOR=vim", "npm_config_ignore_scripts=true"}
	h := furnish(t, map[string]string{}, environ...)
	for launch, want := range map[*api.Launch][]string{{Environ: environ}: environ, {Environ: environ, FixedEnv: true}: environ[2:], {}: nil} {
		env, err := h.Env(launch)
		harness.Must(t, err)
		got := slices.DeleteFunc(slices.Clone(environ), func(variable string) bool { return !slices.Contains(env, variable) })
		harness.Equal(t, strings.Join(got, " "), strings.Join(want, " "))
	}
}
