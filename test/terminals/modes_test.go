package terminals

import (
	"os"
	"strings"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// record returns a function that waits until the pane's terminal has been sent a
// text, and returns what it was sent since the last call, with ^ for CSI.
func (p *pane) record() func(until string) string {
	path := p.socket + ".output"
	p.tmux("pipe-pane", "cat >'"+path+"'")
	seen := 0
	return func(until string) string {
		p.T.Helper()
		var output []byte
		if !eventually(func() bool {
			output, _ = os.ReadFile(path) // missing until tmux has started cat
			return strings.Contains(string(output[seen:]), until)
		}) {
			p.T.Fatalf("the terminal never got %q: %q", until, output[seen:])
		}
		output, seen = output[seen:], len(output)
		return strings.ReplaceAll(string(output), "\x1b[", "^")
	}
}

// tmux does not implement most of these modes, so the test reads what it is sent.
func TestAttachRestoresModesFromBeforeTheRetainedOutput(t *testing.T) {
	e := newEnv(t)
	id := e.Start(`printf '\033[>1u\033[?1049h\033[>3u\033[=8;2u\033[>4;2m\033[?1002;1016;2027;2031;2048h\033[?2004h\033[?2004s\033[?2004l'
		seq 300000; echo ready; read line; printf '\033[?2004r'; echo restored; read line`)
	e.Opty("wait", id, "--for", "^ready").OK()
	p := newPane(e)
	sent := p.record()
	p.run("opty attach " + id)
	p.shows(`^ready`)
	p.awaitRaw()
	p.enter("")

	redraw := sent("restored")
	main, alternate, _ := strings.Cut(redraw[strings.LastIndex(redraw, "^?1049l"):], "^?1049h")
	harness.Contains(t, main, "^>1u", "^>4;2m", "^?2027h")
	harness.Contains(t, alternate, "^>11u", "^?1002h", "^?1016h", "^?2031h", "^?2048h", "^?2004h")

	p.press("C-]")
	p.exits(0)
	alternate, main, _ = strings.Cut(sent("[status 0]"), "^<4096u^?1049l")
	harness.Contains(t, redraw, "^?2027s")
	harness.Contains(t, alternate, "^?1049h")
	harness.Contains(t, main, "^<4096u", "^>4m", "^?1016l", "^?2031l", "^?2048l", "^?2004l", "^?2027r")
}
