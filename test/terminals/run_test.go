package terminals

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/test/harness"
)

// runScript starts a script under `opty run`, and waits until it prints "ready".
func runScript(e *harness.Env, script string) *pane {
	e.T.Helper()
	e.Write("script", script)
	p := newPane(e)
	p.run("opty run -- sh script")
	p.shows(`ready`)
	p.awaitRaw()
	return p
}

func TestRunRestoresTheTerminal(t *testing.T) {
	for name, c := range map[string]struct {
		end    func(*pane, *harness.Supervisor)
		status int
	}{
		"Ctrl-C":             {func(p *pane, _ *harness.Supervisor) { p.press("C-c") }, 130},
		"SIGHUP":             {func(p *pane, _ *harness.Supervisor) { p.signal(unix.SIGHUP) }, 129},
		"SIGINT":             {func(p *pane, _ *harness.Supervisor) { p.signal(unix.SIGINT) }, 130},
		"SIGQUIT":            {func(p *pane, _ *harness.Supervisor) { p.signal(unix.SIGQUIT) }, 131},
		"SIGTERM":            {func(p *pane, _ *harness.Supervisor) { p.signal(unix.SIGTERM) }, 143},
		"supervisor stopped": {func(_ *pane, s *harness.Supervisor) { s.Stop(unix.SIGTERM) }, 143},
		"supervisor killed":  {func(_ *pane, s *harness.Supervisor) { s.Stop(unix.SIGKILL) }, 125},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := harness.New(t)
			supervisor := e.Supervise()
			p := runScript(e, goWild+"; echo ready; exec cat")
			harness.Equal(t, p.format(modes), wildModes)
			c.end(p, supervisor)
			p.exits(c.status)
		})
	}
}

func TestRunLeavesEveryKindOfAlternateScreen(t *testing.T) {
	for name, enter := range map[string]string{
		"old":       `printf '\033[?47h'`,
		"combined":  `printf '\033[?1;1049h'`,
		"in pieces": `printf '\033[?10'; read line; printf 49h`,
	} {
		t.Run(name, func(t *testing.T) {
			p := runScript(newEnv(t), "stty -echo; echo ready; read line; "+enter+"; echo alternate; exec cat")
			p.enter("")
			p.enter("")
			p.shows(`alternate`)
			harness.Equal(t, p.format("#{alternate_on}"), "1")
			p.press("C-c")
			p.exits(130)
		})
	}
}

func TestRunFollowsResizes(t *testing.T) {
	p := runScript(newEnv(t), `trap 'echo "now $(stty size)"; exit 7' WINCH; echo "ready at $(stty size)"; sleep 1000 & wait`)
	p.shows(`^ready at 24 80`)
	p.resize(100, 30)
	p.exits(7)
	harness.Contains(t, p.text(), "now 30 100")
}

// Under `opty run` the person's terminal answers, and opty does not.
func TestRunPassesQueriesOn(t *testing.T) {
	p := runScript(newEnv(t), `stty -echo -icanon; printf '\033[>q'; head -c8 | tail -c4; echo " is ready"; read line`)
	p.shows(`^tmux is ready`)
}

func TestRunGivesAShellJobControl(t *testing.T) {
	p := newPane(newEnv(t))
	p.run("opty run -e 'PS1=inner> ' -- bash --norc")
	p.shows(`^inner>`)
	p.enter("tr a-z A-Z")
	p.shows(`tr a-z A-Z\z`)
	p.enter("first")
	p.shows(`^FIRST`)
	p.press("C-z")
	p.shows(`Stopped +tr a-z A-Z\ninner>\z`)
	p.enter("fg")
	p.shows(`^tr a-z A-Z\z`)
	p.enter("second")
	p.shows(`^SECOND`)
	p.press("C-c")
	p.shows(`\^C\ninner>\z`)
	p.enter("exit 4")
	p.exits(4)
}

func TestRunAsABackgroundJob(t *testing.T) {
	e := newEnv(t)
	e.Write("script", answering)
	p := newPane(e)
	p.enter("opty run -- sh script &")
	p.shows(`ready$`)
	harness.Equal(t, p.settings(), p.cooked)
	p.enter("echo for the $((1 + 1))nd shell")
	p.shows(`for the 2nd shell`)
	p.resize(100, 30)

	p.run("fg")
	p.awaitRaw()
	if !eventually(func() bool {
		p.enter("this")
		return strings.Contains(p.text(), "got this at 30 100")
	}) {
		t.Fatalf("the command did not learn the size:\n%s", p.text())
	}
	p.press("C-d")
	p.exits(0)
}

func TestRunCanFinishInTheBackground(t *testing.T) {
	p := newPane(newEnv(t))
	p.run("opty run -- sh -c 'exit 6' & wait $!")
	p.shows(`^\[status 6\]`)
	harness.Equal(t, p.settings(), p.cooked)
}

func TestRunIsSuspendedAndResumed(t *testing.T) {
	for name, resume := range map[string]string{"fg": "fg", "bg first": "bg; echo \"in the\" background; read line; fg"} {
		t.Run(name, func(t *testing.T) {
			p := runScript(newEnv(t), answering)
			p.signal(unix.SIGTSTP)
			p.shows(`\[status 14\d\]`)
			harness.Equal(t, p.settings(), p.cooked)

			if p.run(resume); resume != "fg" {
				p.shows(`^in the background`)
				p.enter("")
			}
			p.awaitRaw()
			p.enter("again")
			p.shows(`^got again`)
			p.press("C-d")
			p.exits(0)
		})
	}
}

func TestRunIsRawAgainAfterSIGSTOP(t *testing.T) {
	p := runScript(newEnv(t), answering)
	p.signal(unix.SIGSTOP)
	p.shows(`\[status 147\]`)
	// As bash does when a job stops.
	harness.Must(t, unix.IoctlSetTermios(int(p.tty.Fd()), unix.TCSETS, &p.cooked))
	p.run("fg")
	p.awaitRaw()
	p.press("C-d")
	p.exits(0)
}
