package terminals

import (
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestCleanAsksBeforeItDeletesVisibleFiles(t *testing.T) {
	e := newEnv(t)
	p := newPane(e)
	e.Inside("mkdir ~/.cache; echo x >~/.cache/file").OK()
	p.run("opty clean")
	p.exits(0)
	harness.Contains(t, p.text(), "removed the private home")

	e.Inside("mkdir ~/results; echo 42 >~/results/answer").OK()
	for _, answer := range []string{"n", "y"} {
		harness.Equal(t, e.Inside("cat ~/results/answer").OK().Stdout, "42\n")
		p.run("clear; opty clean")
		p.shows(`(?s)r\n?e\n?s\n?u\n?l\n?t\n?s\n.*\[y/N\]\z`)
		p.enter(answer)
		p.exits(0)
	}
	e.Inside("test -e ~/results").Fails()
}

func TestCleanWithAProfileLeavesTheOtherHomes(t *testing.T) {
	e := newEnv(t)
	e.Inside("touch ~/note /tmp/note").OK()
	e.Inside("touch ~/note", "--profile=browser").OK()
	harness.Contains(t, e.Opty("clean", "--profile=browser", "--history").Exits(125).Stderr, "takes no --profile")
	harness.Contains(t, e.Opty("clean", "--profile=").Exits(125).Stderr, "--profile is empty")
	e.Opty("clean", "--profile=browser").OK()
	e.Inside("test -e ~/note -a -e /tmp/note").OK()
	e.Inside("test ! -e ~/note && touch ~/note", "--profile=browser").OK()
	e.Opty("clean").OK()
	e.Inside("test ! -e ~/note").OK()
	e.Inside("test ! -e ~/note", "--profile=browser").OK()
}
