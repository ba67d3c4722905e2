package policy

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/netrule"
	"opencode-pty-supervisor/sandbox"
)

// A furnishedHome is what a session gets from a home with certain files.
type furnishedHome struct {
	*Policy
	t    *testing.T
	home string
	env  []string
}

// furnish takes variables in which ~ stands for the home. The project is ~/app.
func furnish(t *testing.T, files map[string]string, environ ...string) furnishedHome {
	t.Helper()
	home := newProbe().follow(t.TempDir()).real + "/my home,1"
	files["app/file"] = ""
	for name, content := range files {
		path := home + "/" + name
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	environ = append(environ, "TERM=dumb")
	for i := range environ {
		environ[i] = strings.ReplaceAll(environ[i], "~", home)
	}
	host := Host{Home: home, ConfigFile: home + "/.config/opencode-pty/config.toml", StateDir: home + "/.local/state/opencode-pty"}
	host.ExposureMark = func(tree string) string { return host.StateDir + "/exposed" + tree }
	p, err := NewResolver(host).Resolve(Request{Dir: home + "/app", Environ: environ, Survey: true})
	if err != nil {
		t.Fatal(err)
	}
	env, err := p.Env(&api.Launch{Environ: environ})
	if err != nil {
		t.Fatal(err)
	}
	h := furnishedHome{p, t, home, env}
	for _, text := range append(slices.Clone(env), h.file("")) {
		if strings.Contains(text, "canary") {
			t.Errorf("sessions get a credential: %s", text)
		}
	}
	return h
}

// file returns the content of the generated files whose paths end so.
func (h furnishedHome) file(suffix string) (content string) {
	for _, m := range h.mounts {
		if m.Kind == sandbox.MountFile && strings.HasSuffix(m.Path, suffix) {
			content += m.Source
		}
	}
	return content
}

func (h furnishedHome) wantLines(suffix string, lines ...string) {
	h.t.Helper()
	for _, line := range lines {
		if !slices.Contains(strings.Split(h.file(suffix), "\n"), line) {
			h.t.Errorf("%s lacks %q:\n%s", suffix, line, h.file(suffix))
		}
	}
}

func (h furnishedHome) wantVariable(name, want string) {
	h.t.Helper()
	if got := strings.ReplaceAll(LookupEnv(h.env, name), h.home, "~"); got != want {
		h.t.Errorf("%s is %q, want %q", name, got, want)
	}
}

// wantRegistries ignores those of the machine's own system-wide settings.
func (h furnishedHome) wantRegistries(want ...string) {
	h.t.Helper()
	got := slices.DeleteFunc(slices.Clone(h.Registries), func(rule string) bool { return !strings.Contains(rule, ".test") })
	if !slices.Equal(got, want) {
		h.t.Errorf("the registries are %q, want %q", got, want)
	}
}

func TestPublicURL(t *testing.T) {
	for text, want := range map[string]string{
		"https://user:secret@a.test:8443/npm/": "https://a.test:8443/npm/",
		"sparse+https://secret@a.test/":        "sparse+https://a.test/",
		"https://a.test/simple?token=secret":   "https://a.test/simple",
		"https://a.test/@scope/":               "https://a.test/@scope/",
		"ssh://git@a.test/index":               "ssh://git@a.test/index",
		"ssh://git:secret@a.test/index":        "ssh://a.test/index",
		"https://user:12#secret@a.test/":       "",
		"https://sec/ret@a.test/":              "",
		"https://a.test/${TOKEN}/":             "",
		"user:secret@a.test":                   "",
	} {
		got := ""
		if u := publicURL(text); u != nil {
			got = u.String()
		}
		if got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}

func TestGoSettings(t *testing.T) {
	h := furnish(t, map[string]string{
		".config/go/env":              "GOPROXY=https://u:canary@a.test|b.test:8443,direct\nGOFLAGS=-mod=mod\nGOPRIVATE=file.test\nGOAUTH=canary\n",
		"sdk/go1/go.env":              "GOPROXY=https://default.test\nGOSUMDB=sum.test\n",
		"sdk/go1/bin/go":              "",
		"go/pkg/mod/cache/download/x": "",
	}, "PATH=~/sdk/go1/bin", "GOPRIVATE=variable.test")
	local := "file://" + filepath.Dir(h.home) + "/my%20home%2C1/.opty/go-modules"
	h.wantVariable("GOPROXY", "https://a.test|"+local+",https://a.test|https://b.test:8443,direct")
	h.wantVariable("GOFLAGS", "-mod=mod")
	h.wantVariable("GOPRIVATE", "variable.test")
	h.wantRegistries("a.test", "b.test:8443", "sum.test")

	for setting, want := range map[string]string{"off": "off", "direct": "direct", "https://u:canary/@a.test,direct": "off"} {
		furnish(t, map[string]string{"go/pkg/mod/cache/download/x": ""}, "GOPROXY="+setting).wantVariable("GOPROXY", want)
	}
}

func TestNpmSettings(t *testing.T) {
	h := furnish(t, map[string]string{
		".npmrc": "registry = \"https://u:canary@a.test/\"\r\n@corp:registry=https://b.test/npm/ ; ours\n" +
			"//a.test/:_authToken=canary\n_auth=canary\nignore-scripts=true\n; registry=https://old.test/\n",
	}, "npm_config_registry=http://canary@127.0.0.1:4873/")
	h.wantLines("npmrc", "registry=https://a.test/", "@corp:registry=https://b.test/npm/", "ignore-scripts=true")
	h.wantVariable("npm_config_registry", "http://127.0.0.1:4873/")
	h.wantRegistries("b.test", "a.test")
}

func TestPipSettings(t *testing.T) {
	h := furnish(t, map[string]string{
		".pip/pip.conf":        "[global]\nindex-url = https://old.test/simple\n",
		".config/pip/pip.conf": "[global]\nindex_url: https://u:canary@a.test/simple\nproxy = http://u:canary@p.test\n[install]\nextra-index-url =\n  https://b.test/\n  https://canary@c.test/\n",
	})
	h.wantLines("pip.conf", "index-url = https://a.test/simple", "[install]", "extra-index-url = https://b.test/ https://c.test/")
	h.wantRegistries("a.test", "b.test", "c.test")
}

func TestCargoSettings(t *testing.T) {
	h := furnish(t, map[string]string{
		"elsewhere/config.toml": `
			source.crates-io.replace-with = "corp"
			registries.corp = { index = "sparse+https://canary@a.test/", token = "canary" }
			env.KEY = "canary"`,
		"elsewhere/registry/index/b-1.test-0123/config.json": `{"dl": "https://files.test/{crate}"}`,
	}, "CARGO_HOME=~/elsewhere")
	h.wantLines(".cargo/config.toml", "replace-with = 'corp'", "index = 'sparse+https://a.test/'")
	h.wantRegistries("a.test", "b-1.test", "files.test")
	h.wantVariable("CARGO_HOME", "")
	if len(h.Caches) != 1 || h.Caches[0].Source != h.home+"/elsewhere/registry" || h.Caches[0].Path != h.home+"/.cargo/registry" {
		t.Errorf("the caches are %v", h.Caches)
	}
}

func TestBuiltInRegistries(t *testing.T) {
	furnish(t, map[string]string{
		".local/bin/npm":     "",
		".local/bin/python3": "",
		".local/node_modules/@npmcli/config/lib/definitions/definitions.js": "registry: new Definition('registry', {\n default: 'https://npm.test/',",
		".local/lib/python3.9/site-packages/pip/_internal/models/index.py":  "\nPyPI = PackageIndex(\"https://pip.test/\", file_storage_domain=\"files.test\")",
	}, "PATH=~/.local/bin", "PIP_CONFIG_FILE=~/absent").wantRegistries("npm.test", "pip.test", "files.test")
}

func TestProjectNamesNoRegistry(t *testing.T) {
	furnish(t, map[string]string{
		"app/env":         "GOPROXY=https://a.test\n",
		"app/npmrc":       "registry=https://b.test\n",
		"app/config.toml": "source.x.registry = \"https://c.test\"\n",
		"app/go.env":      "GOPROXY=https://d.test\n",
		"app/bin/go":      "",
	}, "PATH=~/app/bin", "GOENV=~/app/env", "NPM_CONFIG_USERCONFIG=~/app/npmrc", "CARGO_HOME=~/app").wantRegistries()
}

func TestHiddenCacheIsNotShared(t *testing.T) {
	h := furnish(t, map[string]string{
		".config/opencode-pty/config.toml": `hide = ["~/.npm", "~/go"]`,
		".npm/_cacache/x":                  "", "go/pkg/mod/cache/download/x": "", ".cache/pip/x": "",
	}, "GOPROXY=https://a.test")
	if len(h.Caches) != 1 || h.Caches[0].Name != "pip" {
		t.Errorf("the caches are %v", h.Caches)
	}
	h.wantVariable("GOPROXY", "https://a.test")
}

func TestVariablesNameOnlyUsablePlaces(t *testing.T) {
	const certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
	h := furnish(t, map[string]string{
		".nvm/versions/node/v1/bin/node": "",
		"jdk/release":                    "",
		"ca.pem":                         certificate + "-----BEGIN PRIVATE KEY-----\ncanaryAA\n-----END PRIVATE KEY-----\n",
	}, "PATH=~/.nvm/versions/node/v1/bin", "NVM_DIR=~/.nvm", "JAVA_HOME=~/jdk", "VIRTUAL_ENV=~/app/venv",
		"GOCACHE=~/cache", "CARGO_TARGET_DIR=~/app/out", "SSL_CERT_FILE=~/ca.pem", "PIP_CERT=~/absent.pem")
	for name, want := range map[string]string{
		"NVM_DIR": "~/.nvm", "JAVA_HOME": "", "VIRTUAL_ENV": "~/app/venv", "GOCACHE": "", "CARGO_TARGET_DIR": "~/app/out", "PIP_CERT": "",
	} {
		h.wantVariable(name, want)
	}
	if got := h.file(LookupEnv(h.env, "SSL_CERT_FILE")); got != certificate {
		t.Errorf("SSL_CERT_FILE holds %q", got)
	}
}

// FuzzSettings gives one text to every tool's parser. The furnishing checks that the
// credential after it stays out.
func FuzzSettings(f *testing.F) {
	f.Add("registry = \"https://a.test/\"\r\n@corp:registry=https://b.test/ ; ours")
	f.Add("[global]\nindex_url: https://a.test/simple\nextra-index-url =\n  https://b.test/")
	f.Add("[registries.corp]\nindex = 'sparse+https://a.test/'")
	f.Add("GOPROXY=https://a.test,direct|off\nGOSUMDB=sum.test+key https://b.test")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "canary") {
			return
		}
		text += "\n\ntoken = 'canary'\n"
		h := furnish(t, map[string]string{".npmrc": text, ".pip/pip.conf": text, ".cargo/config.toml": text, ".config/go/env": text})
		for _, rule := range h.Registries {
			if _, err := netrule.ParseRule(rule); err != nil {
				t.Errorf("%q is offered as a rule: %v", rule, err)
			}
		}
	})
}
