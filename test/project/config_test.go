package project

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestEditsApplyToTheNextSession(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/data/file", "data")
		e.Vars = append(e.Vars, "BROWSER=ed")
		const look = `echo "$BROWSER,$CI,$ONLY"; cat ~/data/file 2>/dev/null; true`
		h.Equal(t, e.Inside(look).OK().Stdout, ",,\n")

		e.Config("\ufeffro = [\"~/data\"]\r\nenv = [\"BROWSER\", \"CI=1\"]\r\n[profile.ci]\r\nenv = [\"CI=2\"]\r\n[project.\"~/code/app\"]\r\nenv = [\"ONLY=here\"]\r\n")
		h.Equal(t, e.Inside(look).OK().Stdout, "ed,1,here\ndata")
		h.Equal(t, e.Inside(look, "--profile", "ci").OK().Stdout, "ed,2,here\ndata")
		h.Equal(t, e.Inside(look, "-e", "CI=3").OK().Stdout, "ed,3,here\ndata")
		h.Equal(t, e.Inside(look, "--project", "~/data").OK().Stdout, "ed,1,\ndata")

		for i := range 5 { // the same size, and within one tick of the clock if we can
			e.Config(fmt.Sprintf("env = [\"CI=%d\"]", i))
			h.Equal(t, e.Inside("echo $CI").OK().Stdout, fmt.Sprintln(i))
		}
	})
}

func TestABadConfigRunsNothing(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		for config, message := range map[string]string{
			"\nmemroy = \"1G\"":         "config.toml:2: memroy: ",
			"git = \"sometimes\"":       "config.toml:1: git: ",
			"\n\nallow = [\"http://\"]": "config.toml:3: allow: ",
			"ro = [":                    "config.toml:1: ",
		} {
			e.Config(config)
			h.Contains(t, e.Inside("touch ran").Exits(125).Stderr, message)
		}
		e.Outside("test ! -e ran").OK()
	})
}

func TestPolicySaysWhatAndWhy(t *testing.T) {
	h.EachRepo(t, func(t *testing.T, e *h.Env) {
		e.Config("memory = \"512mb\"\nenv = [\"TOKEN=canary\"]\n[project.\"~/code/app\"]\nallow = [\"example.com\"]\n")
		policy := strings.Join(strings.Fields(e.Opty("policy", "--profile", "browser", "--host-port", "5432").OK().Stdout), " ")
		h.Contains(t, policy,
			"project "+e.Project+" # the enclosing git work tree", "memory 512M # "+e.Home, "allow example.com # ", `[project."`+e.Project+`"]`,
			"nested true # built-in profile browser", "host-port 5432 # flag", "protected .git/hooks # git runs", "TOKEN")
		h.Lacks(t, policy, "canary")
	})
}

// The directory's name is the stored format: a home from any release must open.
func TestAStoredHomeOpens(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		hash := sha256.Sum256([]byte(e.Project + "\x00"))
		e.Write(fmt.Sprintf("~/.local/state/opencode-pty/homes/app-%x/home/kept", hash[:12]), "kept")
		h.Equal(t, e.Inside("cat ~/kept").OK().Stdout, "kept")
	})
}

func TestCleanRemovesHomesThatAreNotInUse(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		other := e.At("../other")
		other.Write("file", "")
		const mark = "mkdir -p ~/cache/dir && touch ~/cache/dir/mark kept && chmod -R a-w ~/cache"
		e.Inside(mark).OK()
		other.Inside(mark).OK()
		id := e.Start("sleep 1000")
		h.Contains(t, e.Opty("clean").Exits(125).Stderr, "in use")
		e.Opty("kill", id).OK()

		h.Contains(t, e.Opty("clean").OK().Stderr, "removed the private home of ~/code/app")
		e.Inside("test ! -e ~/cache && test -e kept").OK()
		other.Inside("test -e ~/cache").OK()
		e.Opty("clean", "--all").OK()
		other.Inside("test ! -e ~/cache").OK()
	})
}
