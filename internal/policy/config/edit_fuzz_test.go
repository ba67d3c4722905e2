package config

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"

	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/policy/netrule"
)

// Each pattern of a hide is well formed and stays beneath its start, and one that is escaped matches its own name.
func FuzzPatterns(f *testing.F) {
	for _, seed := range []string{"**/.env{,.*}", "{a,.}./b", `~/a\{[b`, "{1..9}{a..z}{a..z}"} {
		f.Add(seed)
	}
	isName := regexp.MustCompile(`^[^/~$.\x00\x{fffd}][^/\x00\x{fffd}]*$`).MatchString
	f.Fuzz(func(t *testing.T, text string) {
		patterns, _ := homeDir(home).alternatives(text)
		for _, pattern := range patterns {
			if !doublestar.ValidatePattern(pattern) || slices.Contains(strings.Split(pattern, "/"), "..") || len(patterns) > maxAlternatives+1 {
				t.Fatalf("%q is among %d", pattern, len(patterns))
			}
		}
		if patterns, err := homeDir(home).alternatives(EscapePattern(text)); isName(text) && (err != nil || !doublestar.MatchUnvalidated(patterns[0], text)) {
			t.Fatalf("escaped, it gives %q: %v", patterns, err)
		}
	})
}

// A grant that is taken back is gone from the file, which gains no text.
func FuzzRevoke(f *testing.F) {
	f.Add("[project.\"/app\"]\nallow = [\n  \"a.test\", # ours\n  \"b.test\"]\nremotes = 'all'")
	f.Add(`project = {"/app" = {remotes = "push", allow = ["b.test", "a.test"]}}`)
	rule, _ := netrule.ParseRule("a.test")
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = SetRemotes([]byte(text), "/app", home, gitremote.Fetch)
		edited, err := RemoveAllow([]byte(text), "/app", home, []netrule.Rule{rule})
		if err == nil {
			edited, err = SetRemotes(edited, "/app", home, gitremote.None)
		}
		if err != nil {
			return
		}
		file, err := Parse("c.toml", edited, home)
		if err != nil || file.Projects["/app"].Remotes != nil || slices.Contains(file.Projects["/app"].Allow, rule) || !isSubsequence(string(edited), text) {
			t.Fatalf("it became %q: %v", edited, err)
		}
	})
}
