package terminals

import (
	"fmt"
	"strings"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// patient leaves its PID in a file, and answers each line.
const patient = `echo $$ >pid; echo ready; while read line; do echo "got $line"; done`

// eachRelay starts a job once with a terminal of its own, and once with pipes.
func eachRelay(t *testing.T, test func(p *pane, raw bool)) {
	for name, flag := range map[string]string{"terminal": "--tty", "pipes": "--no-tty"} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.Write("script", patient)
			p := newPane(e)
			p.run("opty run " + flag + " -- sh script")
			p.shows(`^ready`)
			test(p, name == "terminal")
		})
	}
}

// stops waits until the shell has a stopped job, and its terminal as it was.
func (p *pane) stops(status int) {
	p.T.Helper()
	p.shows(fmt.Sprintf(`(?s)\[status %d\]\n\[1\] \+ Stopped.*outer>\z`, status))
	harness.Equal(p.T, p.settings(), p.cooked)
	harness.Equal(p.T, p.format(modes), plainModes)
}

func (p *pane) awaitStopped(stopped bool) {
	p.T.Helper()
	if !eventually(func() bool { return strings.Contains(p.Opty("ls", "--json").OK().Stdout, `"stopped": true`) == stopped }) {
		p.T.Fatalf("the session's stopped field never became %v:\n%s", stopped, p.text())
	}
}

func (p *pane) finishInForeground(raw bool) {
	p.T.Helper()
	p.run("clear; fg")
	if p.awaitStopped(false); raw {
		p.awaitRaw()
	}
	p.shows(`sh script$`)
	p.enter("more")
	p.shows(`^got more`)
	p.press("C-d")
	p.exits(0)
}

func TestCtrlZStopsTheJob(t *testing.T) {
	eachRelay(t, func(p *pane, raw bool) {
		if raw {
			p.awaitRaw()
		}
		p.press("C-z")
		p.stops(148) // as for sh itself
		p.awaitStopped(true)
		harness.Contains(p.T, p.Opty("ls").OK().Stdout, "running (stopped)")
		p.finishInForeground(raw)
	})
}

func TestBgResumesTheCommand(t *testing.T) {
	eachRelay(t, func(p *pane, raw bool) {
		p.Inside("kill -STOP $(cat pid)").OK()
		p.stops(147)
		p.enter("bg")
		p.awaitStopped(false)
		harness.Equal(p.T, p.settings(), p.cooked)
		p.finishInForeground(raw)
	})
}

func TestTheJobFollowsACommandThatEnds(t *testing.T) {
	for name, end := range map[string]string{"continued first": "kill -CONT $p; kill -KILL $p", "still stopped": "kill -KILL $p"} {
		t.Run(name, func(t *testing.T) {
			eachRelay(t, func(p *pane, _ bool) {
				p.Inside("kill -STOP $(cat pid)").OK()
				p.stops(147)
				p.Inside("p=$(cat pid); " + end).OK()
				if !eventually(func() bool { p.enter("jobs"); return strings.Contains(p.text(), "Done(137)") }) {
					p.T.Fatalf("the job did not end:\n%s", p.text())
				}
			})
		})
	}
}

func TestTheJobFollowsACommandThatContinues(t *testing.T) {
	e := newEnv(t)
	p := newPane(e)
	p.run(`opty run -- sh -c 'echo $$ >pid; kill -STOP $$; echo went on; exec sleep 1000'`)
	p.stops(147)
	e.Inside("kill -CONT $(cat pid)").OK()
	p.shows(`went on$`)
}

func TestCtrlZStopsTheScriptAroundOpty(t *testing.T) {
	e := newEnv(t)
	e.Write("script", patient)
	p := newPane(e)
	p.run("sh -c 'opty run sh script; exit 5'")
	p.shows(`^ready`)
	p.awaitRaw()
	p.press("C-z")
	p.stops(148)
	p.run("clear; fg")
	p.awaitRaw()
	p.press("C-d")
	p.exits(5)
}

// With no shell above it, nobody could continue the job, and the kernel ignores Ctrl-Z outside too.
func TestCtrlZWithoutAShell(t *testing.T) {
	e := newEnv(t)
	e.Write("script", patient)
	p := newPane(e)
	p.enter("exec opty run sh script")
	p.shows(`^ready`)
	p.awaitRaw()
	p.press("C-z")
	p.shows(`\^Z`)
	p.enter("more")
	p.shows(`got more`)
}

func TestAnEditorIsSuspendedCleanly(t *testing.T) {
	harness.Need(t, "vim", "vim")
	p := newPane(newEnv(t))
	p.run("opty run -- vim -u NONE -N notes")
	p.shows(`"notes" \[New`)
	p.press("C-z")
	p.stops(148)
	p.run("clear; fg")
	p.shows(`^~$`)
	p.awaitRaw()
	p.enter(":q")
	p.exits(0)
}

func TestWithoutATerminalOptyRunsOn(t *testing.T) {
	e := newEnv(t)
	job := e.Spawn(e.Command("opty", "run", "sh", "-c", "echo $$ >pid; kill -TSTP $$; echo ignored; kill -STOP $$; echo continued"))
	harness.Equal(t, job.Line(), "ignored")
	if !eventually(func() bool { return strings.Contains(e.Opty("ls").OK().Stdout, "(stopped)") }) {
		t.Fatal("the command did not stop")
	}
	harness.Lacks(t, e.Read(fmt.Sprintf("/proc/%d/status", job.Process.Pid)), "stopped")
	e.Inside("kill -CONT $(cat pid)").OK()
	harness.Equal(t, job.Finish().OK().Stdout, "continued\n")
}

func TestACommandThatStopsItsGroupStopsThePipeline(t *testing.T) {
	p := newPane(newEnv(t))
	p.run("opty run -- sh -c 'kill -TSTP 0; echo went on' | cat")
	p.stops(148)
	p.run("clear; fg")
	p.shows(`^went on`)
	p.exits(0)
}
