package config

import (
	"testing"

	"opencode-pty-supervisor/internal/policy/gitremote"
)

func TestSetRemotes(t *testing.T) {
	const section = "[project.\"~/app\"]\n"
	for _, c := range []struct {
		level     gitremote.Level
		text, now string
	}{
		{gitremote.Push, "", section + "remotes = \"push\"\n"},
		{gitremote.Push, section + "  pids = 9\n[profile.a]\n", section + "  pids = 9\n  remotes = \"push\"\n[profile.a]\n"},
		{gitremote.All, section + "remotes='fetch' # mine\n", section + "remotes = \"all\" # mine\n"},
		{gitremote.Fetch, "[project]\n\"~/app\" = { remotes = \"all\" }\n", "[project]\n\"~/app\" = { remotes = \"fetch\" }\n"},
		{gitremote.None, section + "remotes = \"push\"\npids = 9\n", section + "pids = 9\n"},
		{gitremote.None, "remotes = \"push\"\n", "remotes = \"push\"\n"},
	} {
		if got, err := SetRemotes([]byte(c.text), "/home/u/app", "/home/u", c.level); err != nil || string(got) != c.now {
			t.Errorf("%v in %q gives %q, %v", c.level, c.text, got, err)
		}
	}
}
