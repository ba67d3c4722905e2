package config

import (
	"testing"

	"opencode-pty-supervisor/internal/policy/netrule"
)

func TestRemoveAllowKeepsAllElse(t *testing.T) {
	const top = "allow = [\"x.test\"]\n[project.\"~/app\"]\n"
	rule, _ := netrule.ParseRule("x.test")
	for before, want := range map[string]string{
		`allow = ["x.test"] # why`:                             `allow = [] # why`,
		`allow = ["a.test", "X.test", 'b.test', "x.test"]`:     `allow = ["a.test", 'b.test']`,
		"allow = [\r\n  \"x.test\",\r\n  \"a.test\",\r\n]\r\n": "allow = [\r\n  \"a.test\",\r\n]\r\n",
		"allow = [\n  \"a.test\",\n  \"x.test\", # why\n]":     "allow = [\n  \"a.test\",\n  # why\n]",
		`allow = ["x.test:22"]`:                                `allow = ["x.test:22"]`,
		`pids = 9`:                                             `pids = 9`,
	} {
		if got, err := RemoveAllow([]byte(top+before), "/home/user/app", "/home/user", []netrule.Rule{rule}); err != nil || string(got) != top+want {
			t.Errorf("%q gave %q, %v", before, got, err)
		}
	}
}
