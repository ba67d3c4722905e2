package terminals

import (
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestAShellGetsItsHintAboveThePrompt(t *testing.T) {
	harness.Need(t, "curl", "curl")
	p := newPane(newEnv(t))
	p.run("opty run -e 'PS1=inside> ' -- bash --norc")
	p.shows(`inside>`)
	p.enter("curl -sS x.test 2>&1 | tail")
	p.shows(`opty allow x\.test\n(.*\n)?inside>\s*$`)
	p.enter("echo typed; exit")
	p.shows(`inside> echo typed; exit\ntyped\n`)
	p.exits(0)
}

func TestAFullScreenProgramIsNotDrawnOver(t *testing.T) {
	harness.Need(t, "curl", "curl")
	for name, sequences := range map[string][2]string{"alternate": {`\033[?1049h`, `\033[?1049l`}, "without a cursor": {`\033[?25l`, `\033[?25h`}} {
		t.Run(name, func(t *testing.T) {
			e := newEnv(t)
			e.Write("draw", "#!/bin/sh\nprintf '"+sequences[0]+"'; curl -s x.test; while [ -z \"$line\" ]; do echo drawn; read line; done; printf '"+sequences[1]+"'; read line\n")
			p := newPane(e)
			p.run("opty run ./draw")
			p.shows("drawn")
			if !eventually(func() bool { return list(e)[0].Notices != nil }) {
				t.Fatal("there is no hint")
			}
			p.enter("")
			p.shows(`drawn\n\ndrawn`)
			harness.Lacks(t, p.text(), "opty allow")
			p.enter("leave")
			p.shows(`opty allow x\.test`)
			p.enter("")
			p.exits(0)
		})
	}
}
