package terminals

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
)

const (
	// modes is a tmux format for what full-screen programs change.
	modes = "alternate=#{alternate_on} cursor=#{cursor_flag} mouse=#{mouse_any_flag} keys=#{keypad_cursor_flag} " +
		"keypad=#{keypad_flag} wrap=#{wrap_flag} top=#{scroll_region_upper}"
	plainModes = "alternate=0 cursor=1 mouse=0 keys=0 keypad=0 wrap=1 top=0"
	wildModes  = "alternate=1 cursor=0 mouse=1 keys=1 keypad=1 wrap=0 top=2"
	// goWild is a command that brings about wildModes.
	goWild = `printf '\033[?1049h\033[?25l\033[?1000h\033[?1h\033=\033[?7l\033[3;10r'`
)

// A pane is a person's terminal of 80 by 24: a tmux server of its own, running
// dash. Unlike bash, dash does not repair the settings that a job leaves behind.
type pane struct {
	*harness.Env
	socket string
	tty    *os.File
	cooked unix.Termios
}

// newEnv returns a world whose supervisor has said what it says only once.
func newEnv(t *testing.T) *harness.Env {
	t.Parallel()
	e := harness.New(t)
	e.Inside("true").OK()
	return e
}

func newPane(e *harness.Env) *pane {
	e.T.Helper()
	harness.Need(e.T, "tmux", "tmux")
	harness.Need(e.T, "dash", "dash")
	dir, err := os.MkdirTemp(e.Dir, "tmux")
	harness.Must(e.T, err)
	p := &pane{Env: e, socket: dir + "/socket"}
	stop := e.Command("tmux", "-S", p.socket, "kill-server")
	e.T.Cleanup(func() { _ = stop.Run() })
	p.tmux("start-server", ";", "set", "-g", "status", "off", ";", "set", "-g", "set-clipboard", "on", ";",
		"new-session", "-d", "-x80", "-y24", "env", "PS1=outer> ", "dash", "-i")
	p.shows(`^outer>`)
	p.tty, err = os.OpenFile(p.format("#{pane_tty}"), os.O_RDONLY|unix.O_NOCTTY, 0)
	harness.Must(e.T, err)
	e.T.Cleanup(func() { _ = p.tty.Close() })
	p.cooked = p.settings()
	return p
}

func (p *pane) tmux(args ...string) string {
	p.T.Helper()
	return strings.TrimSpace(p.Exec(p.Command(append([]string{"tmux", "-u", "-S", p.socket, "-f", "/dev/null"}, args...)...)).OK().Stdout)
}

func (p *pane) format(format string) string { return p.tmux("display-message", "-p", format) }

func (p *pane) press(key string) { p.tmux("send-keys", key) }

func (p *pane) enter(line string) { p.tmux("send-keys", "-l", "--", line+"\r") }

// run enters a command whose end exits waits for.
func (p *pane) run(command string) { p.enter(command + `; echo "[status $?]"`) }

func (p *pane) resize(cols, rows int) {
	p.tmux("resize-window", "-x", strconv.Itoa(cols), "-y", strconv.Itoa(rows))
	// tmux may put off telling the kernel.
	if !eventually(func() bool {
		size, err := unix.IoctlGetWinsize(int(p.tty.Fd()), unix.TIOCGWINSZ)
		return err == nil && int(size.Col) == cols && int(size.Row) == rows
	}) {
		p.T.Fatal("tmux did not resize the terminal")
	}
}

func (p *pane) text() string { return p.tmux("capture-pane", "-p") }

func (p *pane) shows(pattern string) {
	p.T.Helper()
	if !eventually(func() bool { return regexp.MustCompile("(?m)" + pattern).MatchString(p.text()) }) {
		p.T.Fatalf("the terminal never matched %s:\n%s", pattern, p.text())
	}
}

// exits also checks that the command left the terminal as it found it.
func (p *pane) exits(status int) {
	p.T.Helper()
	p.shows(`\[status \d+\]\nouter>\z`)
	harness.Contains(p.T, p.text(), fmt.Sprintf("[status %d]", status))
	harness.Equal(p.T, p.settings(), p.cooked)
	harness.Equal(p.T, p.format(modes), plainModes)
}

func (p *pane) settings() unix.Termios {
	settings, err := unix.IoctlGetTermios(int(p.tty.Fd()), unix.TCGETS)
	harness.Must(p.T, err)
	return *settings
}

func (p *pane) awaitRaw() {
	p.T.Helper()
	if !eventually(func() bool { return p.settings().Lflag&(unix.ICANON|unix.ECHO|unix.ISIG) == 0 }) {
		p.T.Fatalf("the terminal never became raw:\n%s", p.text())
	}
}

// signal sends a signal to the opty that runs in the pane.
func (p *pane) signal(signal unix.Signal) {
	p.T.Helper()
	shell, err := strconv.Atoi(p.format("#{pane_pid}"))
	harness.Must(p.T, err)
	for _, process := range census.Tree(shell) {
		if process.Name == "opty" {
			harness.Must(p.T, process.Signal(signal))
			return
		}
	}
	p.T.Fatalf("no opty runs in the terminal:\n%s", p.text())
}
