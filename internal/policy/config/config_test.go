package config

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/policy/netrule"
)

const home = "/home/ada"

const sample = `# Limits.
memory = "4G"
pids = 1_024
cpus = 1.5
grace = "2s"
ro = ["~/datasets/", "/srv//a/../b"]
rw = ["~"]
hide = ["./.env*", "~/notes"]
unprotect = [".git/config"]
env = ["EDITOR", "CI=1"]
allow = ["example.com", "*.example.org:8443"]
add_hosts = ["db.test:192.0.2.1"]
publish = [3000, "8080"]
git = "read-only"
clipboard = true
proxy = "http://proxy.example.com:3128"

[opencode]
shell = false

[profile.browser]
nested = true
cpus = 2

[profile.empty]

[project."~/code/app/"]
host_ports = [5432]
`

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestParse(t *testing.T) {
	want := &File{
		Top: Layer{
			Source: "c.toml", Memory: new(int64(4 << 30)), Pids: new(int64(1024)), CPUs: new(1.5), Grace: new(2 * time.Second),
			Git: new("read-only"), Clipboard: new(true), Proxy: must(netrule.ParseProxy("http://proxy.example.com:3128")),
			RO: []string{"/home/ada/datasets", "/srv/b"}, RW: []string{home},
			Hide: []string{".env*", "/home/ada/notes"}, Unprotect: []string{".git/config"}, Env: []string{"EDITOR", "CI=1"},
			Allow:   []netrule.Rule{must(netrule.ParseRule("example.com")), must(netrule.ParseRule("*.example.org:8443"))},
			Hosts:   []netrule.Mapping{must(netrule.ParseMapping("db.test:192.0.2.1"))},
			Publish: []uint16{3000, 8080},
		},
		Profiles: map[string]Layer{
			"browser": {Source: "c.toml [profile.browser]", Nested: new(true), CPUs: new(2.0)},
			"empty":   {Source: "c.toml [profile.empty]"},
		},
		Projects: map[string]Layer{
			"/home/ada/code/app": {Source: `c.toml [project."/home/ada/code/app"]`, HostPorts: []uint16{5432}},
		},
	}
	want.Unrouted = map[string]bool{"opencode": true}
	for _, text := range []string{sample, byteOrderMark + sample, strings.ReplaceAll(sample, "\n", "\r\n")} {
		if got, err := Parse("c.toml", []byte(text), home); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%.20q: %v\n got %+v\nwant %+v", text, err, got, want)
		}
	}
	if got, err := Parse("c.toml", nil, home); err != nil || !reflect.DeepEqual(got.Top, Layer{Source: "c.toml"}) {
		t.Errorf("empty: %+v, %v", got, err)
	}
}

var mistakes = map[string]string{
	"\nmemroy = 1":                        "2: memroy: unknown key; did you mean memory?",
	"[profile.a]\nhost-ports = []":        "2: profile.a.host-ports: unknown key; did you mean host_ports?",
	"[profiles.a]":                        "1: profiles.a: unknown key; did you mean profile?",
	"[opencode]\nmemory = 1":              "2: opencode.memory: unknown key; expected one of: shell",
	`"\u001b[2J" = 1`:                     `1: "\u001B[2J": unknown key; expected one of: add_hosts, allow,`,
	"memory = 512":                        `1: memory: "512" has no unit`,
	"memory = 4G":                         "1: memory: not a valid value; text needs quotes",
	"memory = “4G”":                       "1: memory: typographic quotes",
	`memory.max = "4G"`:                   `1: memory.max: expected a size such as "4G", not a section`,
	"pids = 1\npids = 2":                  "2: pids: ",
	"pids = 0":                            "1: pids: 0 is out of range",
	"pids = 1.5":                          "1: pids: expected a whole number",
	"cpus = nan":                          "1: cpus: NaN is out of range",
	"grace = 2":                           "1: grace: expected a duration from 0s to 10s with its unit",
	`grace = "11s"`:                       "1: grace: expected a duration",
	`git = "rw"`:                          `1: git: expected "commit" or "read-only", not "rw"`,
	`nested = "true"`:                     "1: nested: expected true or false without quotes, not a string",
	`ro = "/srv"`:                         `1: ro: expected a list such as ["~/datasets"], not a string`,
	"ro = [\n'/a', # b\n'data',\n]":       `3: ro: "data" is relative`,
	"ro = [[]]":                           "1: ro: expected a path in quotes, not a list",
	`hide = ["a/../b"]`:                   `1: hide: "a/../b" contains ".."`,
	`hide = ["{a,..}/b"]`:                 `1: hide: "../b" contains ".."`,
	`hide = ["{1..999}"]`:                 `1: hide: "{1..999}" has more than 256 alternatives`,
	`hide = ["a/[b"]`:                     `1: hide: "a/[b" is a malformed pattern`,
	`hide = ["$HOME/x"]`:                  `1: hide: "$HOME" is not expanded`,
	`env = ["A B=secret"]`:                `1: env: "A B" is not the name of a variable`,
	`allow = [""]`:                        "1: allow: ",
	"publish = [65536]":                   "1: publish: ",
	`profile = "browser"`:                 "1: profile: expected a section such as [profile.NAME], not a string",
	"[[profile.a]]\npids = 1":             "1: profile.a: expected a section such as [profile.NAME], not a section in double brackets",
	`[profile."../a"]`:                    `1: profile."../a": "../a" is not a profile name`,
	"profile = { a = { pids = true } }":   "1: profile.a.pids: expected a whole number such as 1024, not true",
	"[project.app]":                       `1: project.app: "app" is relative`,
	"[project.~/app]":                     "1: a path needs quotes",
	"[project.'/a']\n[project.'/a/']":     `2: project."/a/": this is the same directory as "/a"`,
	"\xff\xfea\x00":                       "1: the file is in UTF-16",
	byteOrderMark + "\r\n\r\ngit = 1\r\n": "3: git: expected",
}

func TestMistakes(t *testing.T) {
	for text, want := range mistakes {
		if _, err := Parse("c.toml", []byte(text), home); err == nil || !strings.HasPrefix(err.Error(), "c.toml:"+want) {
			t.Errorf("%q:\n got %v\nwant c.toml:%s", text, err, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for s, want := range map[string]int64{
		"512M": 512 << 20, "512MiB": 512 << 20, "512mb": 512 << 20, " 512 Mi ": 512 << 20, "536870912": 512 << 20,
		"1.5G": 3 << 29, "8192k": 8 << 20, "1T": 1 << 40,
		"": 0, "G": 0, "0": 0, "512": 0, "1K": 0, "-1G": 0, "1,5G": 0, "1e9": 0, "infG": 0, "4GG": 0, "50%": 0, "8388608T": 0,
	} {
		if got, err := ParseSize(s); got != want || (err != nil) != (want == 0) {
			t.Errorf("ParseSize(%q) = %d, %v", s, got, err)
		}
	}
	for n, want := range map[int64]string{0: "0B", 1024: "1K", 512 << 20: "512M", 3 << 29: "1.5G", 1<<30 - 1: "1G", math.MaxInt64: "8388608T"} {
		if got := FormatSize(n); got != want {
			t.Errorf("FormatSize(%d) = %q, want %q", n, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(sample)
	for text := range mistakes {
		f.Add(text)
	}
	for _, e := range edits {
		f.Add(strip(e.text, false))
	}
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := Parse("c.toml", []byte(text), home); err != nil {
			if message := err.Error(); !strings.HasPrefix(message, "c.toml:") || strings.ContainsAny(message, "\x1b\r\n") {
				t.Fatalf("got %q", message)
			}
			return
		}
		for _, project := range []string{"", "/home/ada/app"} {
			if edited, err := AddAllow([]byte(text), project, home, []string{"a.test"}); err == nil && !isSubsequence(text, string(edited)) {
				t.Fatalf("text was lost: %q", edited)
			}
		}
	})
}

func isSubsequence(short, long string) bool {
	for i := 0; i < len(long) && short != ""; i++ {
		if long[i] == short[0] {
			short = short[1:]
		}
	}
	return short == ""
}
