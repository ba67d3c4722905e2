package release

import (
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const echoLines = `echo ready; while read -r line; do echo "got:$line"; done`

var sessionScenarios = []scenario{
	{"ls and kill", slices.Concat(offersOf("opty start", "--title"), offersOf("opty ls", "--json"), offersOf("opty kill", "--cleanup")), func(t *testing.T, w *world) {
		id := w.Start("exec sleep 1000", "--title", "sleeper")
		h.Contains(t, w.Opty("ls").OK().Stdout, id, "running", "sleeper")
		h.Equal(t, w.sessions()[0], session{ID: id, Status: "running", Project: w.Project, Title: "sleeper"})
		w.Opty("kill", id).OK()
		h.Equal(t, w.sessions()[0].Status, "killed")
		w.Opty("kill", id, "--cleanup").OK()
		h.Equal(t, len(w.sessions()), 0)
	}},
	{"send and screen", []string{"opty send", "opty screen"}, func(t *testing.T, w *world) {
		id := w.Start(`stty -echo; printf 'wiped\033[2J\033[H'; ` + echoLines)
		w.Opty("wait", id, "--for", "ready").OK()
		w.Opty("send", id, `h\u00e9\x6clo\n\x04`).OK()
		w.Opty("wait", id).OK()
		h.Equal(t, w.Opty("screen", id).OK().Stdout, "ready\ngot:héllo\n")
	}},
	{"read", offersOf("opty read", "--offset", "--limit", "--tail", "--grep", "-i", "--ignore-case"), func(t *testing.T, w *world) {
		id := w.Start("printf '%s\n' one two THREE four")
		w.Opty("wait", id).OK()
		for flags, want := range map[string]string{
			"":                        "one\ntwo\nTHREE\nfour\n",
			"--offset 1 --limit 2":    "two\nTHREE\n",
			"--tail 1":                "four\n",
			"--grep ^t":               "two\n",
			"--grep ^t -i":            "two\nTHREE\n",
			"--grep ^t --ignore-case": "two\nTHREE\n",
		} {
			h.Equal(t, w.Opty(append([]string{"read", id}, strings.Fields(flags)...)...).OK().Stdout, want)
		}
	}},
	{"wait", offersOf("opty wait", "--for", "--offset", "--idle", "--timeout", "-i", "--ignore-case"), func(t *testing.T, w *world) {
		id := w.Start("echo step one; echo step two; read line; exit 7")
		h.Equal(t, w.Opty("wait", id, "--for", "step", "--offset", "1").OK().Stdout, "step two\n")
		for _, flag := range []string{"-i", "--ignore-case"} {
			h.Equal(t, w.Opty("wait", id, "--for", "STEP", flag).OK().Stdout, "step one\n")
		}
		w.Opty("wait", id, "--idle", "10ms").OK()
		w.Opty("wait", id, "--timeout", "10ms").Exits(124)
		w.Opty("send", id, `\n`).OK()
		w.Opty("wait", id).Exits(7)
		w.Opty("wait", id, "--for", "STEP").Exits(1)
	}},
	{"attach", offersOf("opty attach", "--read-only", "--detach-key"), func(t *testing.T, w *world) {
		const ctrlQ, ctrlBracket = "\x11", "\x1d"
		id := w.Start(echoLines)
		w.onTerminal("attach", id).await("ready").press("typed\r").await("got:typed").press(ctrlBracket).succeeds()
		w.onTerminal("attach", id, "--read-only", "--detach-key", "ctrl-q").await("ready").press("ignored\r" + ctrlQ).succeeds()
		w.Opty("send", id, `last\n`).OK()
		w.Opty("wait", id, "--for", "got:last").OK()
		h.Lacks(t, w.Opty("read", id).OK().Stdout, "ignored")
	}},
}
