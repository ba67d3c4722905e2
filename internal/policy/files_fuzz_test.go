package policy

import (
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/printable"
)

// No login in the settings of yarn, pnpm, bun, uv, conda or Maven reaches a session, which furnish checks.
func FuzzManagerSettings(f *testing.F) {
	f.Add("registry \"https://me:SECRET@a.test/\"\n\"//a.test/:_authToken\" SECRET")
	f.Add("npmRegistryServer: https://me:SECRET@a.test\nnpmScopes: {a: {npmAuthToken: SECRET}}\nchannels: [https://a.test/t/SECRET/main]")
	f.Add("index-url = 'https://me:SECRET@a.test/simple'\n[install.scopes]\na = {url = 'https://a.test', token = 'SECRET'}")
	f.Add("<settings><servers><server><password>SECRET</password></server></servers><mirrors><mirror><url>https://me:SECRET@a.test/</url></mirror></mirrors></settings>")
	// Elsewhere the word may be an ordinary value.
	marked := strings.NewReplacer("https://me:SECRET@a.test/", "https://me:canary@a.test/", "<password>SECRET</password>", "<password>canary</password>", "canary", "")
	f.Fuzz(func(t *testing.T, text string) {
		files := map[string]string{}
		for _, name := range strings.Fields(".yarnrc .yarnrc.yml .config/pnpm/config.yaml .bunfig.toml .config/uv/uv.toml .condarc .m2/settings.xml") {
			files[name] = marked.Replace(text)
		}
		furnish(t, files)
	})
}

// The files of a repository that sessions can write stop no later session, get no text of theirs to the
// terminal, and give only URLs that can be shown and used.
func FuzzRepositoryFiles(f *testing.F) {
	f.Add("[submodule \"a\"]\npath = a\nurl = ../../lib\n[submodule \"b\"]\nurl = https://me:secret@b.test/\x1b[2J")
	f.Add("\"../../\\033[2J\"\n../../borrowed\n# a comment")
	f.Fuzz(func(t *testing.T, text string) {
		h := furnish(t, map[string]string{
			"app/.git/HEAD": "ref: refs/heads/main\n", "app/.git/config": "[remote \"origin\"]\nurl = a.test:team/app\n", "app/borrowed/pack/file": "",
			"app/.gitmodules": text, "app/.git/objects/info/alternates": text, "app/.git/packed-refs": text, "app/.gitattributes": text,
		})
		for _, r := range h.Repositories() {
			if again, ok := gitremote.Parse(r.Text); !ok || !again.Same(r.URL) || again.Web != nil && again.Web.User != nil {
				t.Fatalf("there is %+v", r)
			}
		}
		for _, warning := range h.Warnings {
			if printable.Text(warning) != warning {
				t.Fatalf("%q is not plain text", warning)
			}
		}
	})
}
