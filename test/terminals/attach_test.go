package terminals

import (
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/test/harness"
)

// answering is a script that answers each line with the terminal's size.
const answering = `echo ready; while read line; do echo "got $line at $(stty size)"; done`

func attach(e *harness.Env, id, flags string) *pane {
	e.T.Helper()
	p := newPane(e)
	p.run("opty attach " + flags + " " + id)
	p.awaitRaw()
	return p
}

func TestAttachRedrawsAnEditorAndFollowsResizes(t *testing.T) {
	harness.Need(t, "vim", "vim")
	e := newEnv(t)
	e.Write("notes", "日本語 was here\n")
	id := e.Start("exec vim -u NONE -N -n -i NONE notes")
	e.Opty("wait", id, "--for", "was here").OK()

	p := attach(e, id, "")
	p.shows(`\A日本語 was here\n(~\n){21}~`)
	p.resize(60, 10)
	p.shows(`\A日本語 was here\n(~\n){7}~`)
	if !eventually(func() bool {
		p.enter(`:echo &columns . "x" . &lines`)
		return strings.Contains(p.text(), "60x10")
	}) {
		t.Fatalf("vim did not learn the size:\n%s", p.text())
	}
	p.enter("A, typed")
	p.press("C-]")
	p.exits(0)
	harness.Contains(t, p.text(), "opty: detached from "+id)

	e.Opty("send", id, `\x1b:wq\r`).OK()
	e.Opty("wait", id).OK()
	harness.Equal(t, e.Read("notes"), "日本語 was here, typed\n\n")
}

func TestAttachRestoresModesAndUndoesThem(t *testing.T) {
	for name, c := range map[string]struct {
		leave  func(p *pane, id string)
		status int
	}{
		"detach key":   {func(p *pane, _ string) { p.press("C-]") }, 0},
		"extended key": {func(p *pane, _ string) { p.tmux("send-keys", "-l", "\x1b[93;5u") }, 0},
		"signal":       {func(p *pane, _ string) { p.signal(unix.SIGTERM) }, 0},
		"exit":         {func(p *pane, _ string) { p.enter("") }, 5},
		"kill":         {func(p *pane, id string) { p.Opty("kill", id).OK() }, 143},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			id := e.Start(`echo beneath; ` + goWild + `; printf '\033[5;5H\033[31mred'; read line; exit 5`)
			e.Opty("wait", id, "--for", "red").OK()
			p := newPane(e)
			p.resize(120, 40) // another size would reset the margins
			p.run("opty attach " + id)
			p.awaitRaw()
			p.shows(`red\z`)
			if want := wildModes + " 7,4"; !eventually(func() bool { return p.format(modes+" #{cursor_x},#{cursor_y}") == want }) {
				t.Fatalf("the modes are %s, want %s", p.format(modes+" #{cursor_x},#{cursor_y}"), want)
			}
			harness.Contains(t, p.tmux("capture-pane", "-pe"), "\x1b[31mred")
			c.leave(p, id)
			p.exits(c.status)
			harness.Contains(t, p.text(), "beneath")
			harness.Lacks(t, p.tmux("capture-pane", "-pe"), "\x1b[31m")
		})
	}
}

func TestAnotherDetachKey(t *testing.T) {
	e := newEnv(t)
	id := e.Start("stty raw -echo; echo ready; head -c1 | od -An -tx1; exec sleep 1000")
	e.Opty("wait", id, "--for", "ready").OK()
	p := attach(e, id, "--detach-key ctrl-q")
	p.press("C-]")
	p.shows(` 1d$`)
	p.press("C-q")
	p.exits(0)
	harness.Contains(t, e.Opty("ls").Stdout, "running")
}

func TestAttachNeedsATerminal(t *testing.T) {
	e := newEnv(t)
	harness.Contains(t, e.Opty("attach", e.Start(answering)).Exits(125).Stderr, "attach needs a terminal")
}

func TestSeveralWatchersOneReadOnly(t *testing.T) {
	e := newEnv(t)
	id := e.Start(answering)
	driver, guest := attach(e, id, ""), newPane(e)
	guest.resize(70, 20)
	guest.run("opty attach --read-only " + id)
	guest.shows(`^ready`)
	guest.enter("from the guest")
	guest.press("C-c")
	guest.resize(60, 15)

	driver.enter("first")
	driver.shows(`^got first at 24 80`)
	guest.shows(`^got first at 24 80`)
	guest.press("C-]")
	guest.exits(0)

	driver.enter("second")
	driver.shows(`^got second at 24 80`)
	harness.Lacks(t, e.Opty("read", id).OK().Stdout, "guest")
}

func TestAStoppedWatcherHoldsNobodyUp(t *testing.T) {
	e := newEnv(t)
	id := e.Start("echo ready; read line; seq 500000; echo finished; read line")
	stopped, other := newPane(e), attach(e, id, "")
	// Without job control, so that the shell does not take the terminal back.
	stopped.enter("set +m; opty attach --read-only " + id)
	stopped.shows(`^ready`)
	stopped.signal(unix.SIGSTOP)

	other.enter("")
	e.Opty("wait", id, "--for", "^finished").OK()
	other.shows(`^499999\n500000\nfinished\z`)
	harness.Lacks(t, stopped.text(), "finished")

	stopped.signal(unix.SIGCONT)
	stopped.shows(`^499999\n500000\nfinished\z`)
}

// A second answer, from the watcher's terminal or on a replay, would be read as
// the start of a line.
func TestAQueryIsAnsweredOnce(t *testing.T) {
	e := newEnv(t)
	const ask = `printf '\033[5n'; head -c4 >/dev/null; `
	id := e.Start(`stty -echo -icanon; ` + ask + `echo ready; read first; ` + ask + `echo asked; read second; echo "got ${#first} and ${#second}"`)
	e.Opty("wait", id, "--for", "ready").OK()
	p := attach(e, id, "")
	p.shows(`^ready`)
	p.enter("a")
	p.shows(`^asked`)
	p.enter("b")
	p.exits(0)
	harness.Contains(t, p.text(), "got 1 and 1")
}

func TestClipboard(t *testing.T) {
	const script = `echo ready; read line; printf '\033]52;c;Y29waWVk\007'; echo written`
	for _, command := range []string{"attach", "run"} {
		for config, want := range map[string]string{"": "", "clipboard = true": "copied"} {
			t.Run(command+" "+config, func(t *testing.T) {
				e := newEnv(t)
				e.Config(config)
				p := newPane(e)
				if command == "run" {
					p.run("opty run -- sh " + e.Write("copy.sh", script))
				} else {
					p.run("opty attach " + e.Start(script))
				}
				p.shows(`^ready`)
				p.enter("")
				p.exits(0)
				harness.Contains(t, p.text(), "written")
				harness.Equal(t, p.tmux("list-buffers", "-F", "#{buffer_sample}"), want)
			})
		}
	}
}
