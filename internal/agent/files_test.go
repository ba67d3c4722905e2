package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
)

// furnish makes files in the home. A content of "-> TARGET" makes a symlink.
func (f *fixture) furnish(files map[string]string) {
	f.t.Helper()
	for name, content := range files {
		path := f.home + "/" + name
		h.Must(f.t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			h.Must(f.t, os.Symlink(strings.Replace(target, "~", f.home, 1), path))
		} else {
			h.Must(f.t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
}

func (c client) checkFile(check api.CheckFile, names ...string) api.FileVerdict {
	c.t.Helper()
	for _, name := range names {
		if !filepath.IsAbs(name) {
			name = c.home + "/" + name
		}
		check.Paths = append(check.Paths, name)
	}
	check.Token = c.token
	verdict, err := c.CheckFile(c.t.Context(), check)
	h.Must(c.t, err)
	return verdict
}

const (
	configFile = ".config/opencode-pty/config.toml"
	permitted  = ""
)

// A fileCase has a part of each refusal, or permitted.
type fileCase struct{ path, read, write string }

func (c client) expectFiles(cases []fileCase) {
	c.t.Helper()
	for _, want := range cases {
		for write, part := range map[bool]string{false: want.read, true: want.write} {
			got := c.checkFile(api.CheckFile{Write: write}, want.path).Refusal
			if !strings.Contains(got, part) || part == permitted && got != "" {
				c.t.Errorf("%s, write %v: got the refusal %q, want %q", want.path, write, got, part)
			}
		}
	}
}

func TestFileToolsGetWhatCommandsGet(t *testing.T) {
	f := newFixture(t)
	f.furnish(map[string]string{
		configFile: "ro = ['~/data']\nrw = ['~/out']\nhide = ['**/.env', 'vault']\nunprotect = ['.cursor', '.claude/notes']",

		".aws/credentials": "host", "notes/todo": "host", "data/set": "host", "out/log": "host", ".npm/_cacache/blob": "host", ".npm/token": "host",
		".npmrc": "registry=https://registry.example.com/\n//registry.example.com/:_authToken=host\n",

		"app/.git/HEAD": "ref: refs/heads/main\n", "app/.git/config": "", "app/.git/objects/x": "", "app/.git/refs/x": "",
		"app/main.go": "host", "app/.env": "host", "app/vault/key": "host", "app/.claude/settings.json": "host", "app/.claude/worktrees/a/f": "host",
		"app/.envrc": "host", "app/examples/opencode.json": "host", "app/deep/er/f": "host",

		"app/to-aws": "-> ~/.aws", "app/to-env": "-> .env", "app/to-new": "-> ../notes/new", "app/to-main": "-> main.go", "app/to-claude": "-> .claude",
		"app/to-er": "-> deep/er", "app/loop": "-> loop", "app/vault/out": "-> ../main.go", "data/to-main": "-> ~/app/main.go",
	})
	c := f.register("app", api.Register{FilePlaces: api.FilePlaces{Scratch: f.home + "/out"}})
	cases := []fileCase{
		{"app/main.go", permitted, permitted},
		{"app/new/dir/file", permitted, permitted},
		{"app/to-main", permitted, permitted},
		{"app/.envrc", permitted, permitted},
		{"app/examples/opencode.json", permitted, permitted},
		{"app/.claude/worktrees/a/f", permitted, permitted},
		{"app/.cursor/rules", permitted, permitted},
		{"app/.claude/notes/new", permitted, permitted},
		{"out/log", permitted, permitted},
		{"data/set", permitted, `rw = ["~/data"]`},
		{"data/to-main", permitted, "read-only"},
		{"/usr/bin/env", permitted, "part of the system"},
		{".npm/_cacache/blob", permitted, "cache"},

		{".npm/_cacache/new", "with a command", "cache"},
		{".npm/token", "credentials", "credentials"},
		{".npmrc", "credentials", "credentials"},
		{"/etc/passwd", "own version", "own version"},
		{"/proc/self/environ", "own version", "own version"},
		{".aws/credentials", "credentials", "credentials"},
		{"app/to-aws/credentials", "credentials", "credentials"},
		{"app/to-aws/../app/../notes/todo", "notes", "notes"},
		{"notes/todo", `ro = ["~/notes/todo"]`, `rw = ["~/notes/todo"]`},
		{"app/to-new", "outside the project", `rw = ["~/notes"]`},
		{"/tmp/out.log", "need in " + f.home + "/out", "need in " + f.home + "/out"},
		{"", "home", "home"},
		{configFile, "home", "home"},

		{"app/.env", "hidden", "hidden"},
		{"app/sub/.env", "hidden", "hidden"},
		{"app/to-env", "hidden", "hidden"},
		{"app/to-er/../.env", "hidden", "hidden"},
		{"app/vault/key", "hidden", "hidden"},
		{"app/vault/out", "hidden", "hidden"},

		{"app/.claude/settings.json", permitted, `unprotect = [".claude/settings.json"]`},
		{"app/to-claude/new", "only a command can read it", `unprotect = [".claude/new"]`},
		{"app/deep/../.mcp.json", permitted, "protected"},
		{"app/.git/config", permitted, `unprotect = [".git/config"]`},
		{"app/.git/hooks/pre-commit", permitted, `unprotect = [".git/hooks/pre-commit"]`},
		{"app/.git/commondir", permitted, "protected"},
		{"app/.mcp.json", permitted, `unprotect = [".mcp.json"]`},
		{"app/.codex/.envrc", permitted, `unprotect = [".codex/.envrc"]`},
		{"app/.vscode/mcp.json", permitted, "protected"},
	}
	c.expectFiles(cases)

	// Commands agree: they find the host's content exactly where a read is permitted.
	var script, want strings.Builder
	for _, each := range cases {
		if content, _ := os.ReadFile(f.home + "/" + each.path); strings.Contains(string(content), "host") {
			fmt.Fprintf(&script, "if grep -qs host ~/%s; then echo %[1]s=true; else echo %[1]s=false; fi\n", each.path)
			fmt.Fprintf(&want, "%s=%v ", each.path, each.read == permitted)
		}
	}
	h.Contains(t, c.finish(c.spawn(script.String())).Text, strings.Fields(want.String())...)

	h.Contains(t, c.checkFile(api.CheckFile{}, "app/.claude/settings.json").Note, ".claude is protected", "held")
	h.Equal(t, c.checkFile(api.CheckFile{}, "app/main.go", "app/loop").Note, "")
	found := c.checkFile(api.CheckFile{Search: true}, "app/.env", "app", "notes")
	h.Equal(t, fmt.Sprint(found.Refused, found.Excluded), fmt.Sprintf("[0 2] [%s/app/.env %[1]s/app/vault]", f.home))
}

func TestAReadIsSentToTheCommandsOwnTmp(t *testing.T) {
	f := newFixture(t)
	f.furnish(map[string]string{configFile: "", "notes/todo": "host"})
	c := f.register("app", api.Register{})
	redirect := api.CheckFile{Redirect: true}
	h.Contains(t, c.checkFile(redirect, "/tmp/d/log").Refusal, "/tmp of their own")

	c.finish(c.spawn("mkdir /tmp/d && cd /tmp/d && echo theirs > log && ln -s /tmp/d/log in && ln -s ~/notes out && ln -s loop loop && mkfifo pipe && : > ~/own"))
	found := c.checkFile(redirect, "/tmp/d/in")
	h.Equal(t, found.Source, found.Tmp+"/d/log")
	content, err := os.ReadFile(found.Source)
	h.Must(t, err)
	h.Equal(t, string(content), "theirs\n")
	again := c.checkFile(redirect, found.Source, found.Tmp+"/d/in", found.Tmp+"/d/out/todo")
	h.Equal(t, fmt.Sprint(again.Source, again.Refused), "[1 2]")

	for _, path := range []string{"/tmp/d/out/todo", "/tmp/d/loop", "/tmp/d/pipe", "/tmp/d/missing", "own", found.Tmp + "/.."} {
		h.Equal(t, fmt.Sprint(path, c.checkFile(redirect, path).Refused), path+"[0]")
	}
	for _, check := range []api.CheckFile{{}, {Redirect: true, Write: true}} {
		h.Equal(t, fmt.Sprint(c.checkFile(check, "/tmp/d/log", found.Source).Refused), "[0 1]")
	}
}

func TestAWritableTreeGoesWithTheReadOnlyOneInIt(t *testing.T) {
	f := newFixture(t)
	f.furnish(map[string]string{configFile: "", "scratch/others/a": ""})
	c := f.register("app", api.Register{Flags: api.Flags{RW: []string{f.home + "/scratch"}, RO: []string{f.home + "/scratch/others"}}})
	c.expectFiles([]fileCase{{"scratch/a", permitted, permitted}, {"scratch/others/a", permitted, "read-only"}})
	h.Must(t, os.RemoveAll(f.home+"/scratch/others"))
	c.expectFiles([]fileCase{{"scratch/others/a", "another file", "another file"}})
}

func TestAnAgentsOwnPlacesAreOnlyForItsFileTools(t *testing.T) {
	f := newFixture(t)
	f.furnish(map[string]string{
		configFile: "hide = ['~/.tool/skills/secret']", ".aws/credentials": "", "dotfiles/skill/SKILL.md": "", ".tool/auth.json": "",
		".tool/skills/secret": "", ".tool/skills/linked": "-> ~/dotfiles/skill", ".tool/skills/aws": "-> ~/.aws",
		".tool/plans/out": "-> ~/dotfiles", "app/planted": "-> ~/dotfiles", "app/.claude/a": "",
	})
	c := f.register("app", api.Register{FilePlaces: api.FilePlaces{
		Readable: []string{f.home + "/.tool/skills", f.home + "/app/planted"},
		Writable: []string{f.home + "/.tool/plans", f.home + "/.tool/later", f.home + "/app/.claude"},
	}})
	c.expectFiles([]fileCase{
		{".tool/skills/a/SKILL.md", permitted, "another file"},
		{".tool/skills/linked/SKILL.md", permitted, "another file"},
		{".tool/plans/new.md", permitted, permitted},
		{".tool/later/new.md", permitted, permitted},
		{".tool/plans/out/new.md", permitted, "another file"},
		{".tool/plans/../auth.json", "auth.json", "auth.json"},
		{".tool/skills/secret", "hidden", "hidden"},
		{".tool/skills/aws/credentials", "credentials", "credentials"},
		{"app/planted/skill/SKILL.md", "outside the project", "outside the project"},
		{"app/.claude/a", permitted, "protected"},
	})
	h.Equal(t, fmt.Sprint(c.checkFile(api.CheckFile{Search: true}, ".tool/skills").Excluded), "["+f.home+"/.tool/skills/secret]")
	h.Equal(t, *c.finish(c.spawn("test -e ~/.tool/skills")).ExitCode, 1)
}

func TestFileChecksFailClosedUnlessSwitchedOff(t *testing.T) {
	f := newFixture(t)
	f.furnish(map[string]string{configFile: ""})
	c := f.register("app", api.Register{})
	failure := func(token, path string) string {
		_, err := f.CheckFile(t.Context(), api.CheckFile{Token: token, Paths: []string{path}})
		return fmt.Sprint(err)
	}
	h.Equal(t, failure("unknown", f.home+"/app"), errUnregistered.Error())
	for _, path := range []string{"relative", "/a\x00", strings.Repeat("/a", 3000)} {
		h.Contains(t, failure(c.token, path), "not an absolute path")
	}
	f.furnish(map[string]string{configFile: "file_tools = 'off'"})
	h.Contains(t, failure(c.token, f.home+"/app"), `file_tools: expected "checked" or "unchecked"`)

	for config, refusal := range map[string]string{
		"file_tools = 'unchecked'":                                            permitted,
		"[project.'~/app']\nfile_tools = 'unchecked'":                         permitted,
		"[project.'~/other']\nfile_tools = 'unchecked'":                       "credentials",
		"file_tools = 'unchecked'\n[project.'~/app']\nfile_tools = 'checked'": "credentials",
	} {
		f.furnish(map[string]string{configFile: config})
		c.expectFiles([]fileCase{{".aws/credentials", refusal, refusal}})
	}
}
