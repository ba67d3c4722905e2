package service

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestLog(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		s := e.Supervise("--max-sessions", "1")
		id := e.Start("read line; echo $line $TOKEN; exit 3 #\n\x1b[2J", "-e", "TOKEN=variable-value")
		harness.Contains(t, e.Inside("one too many").Exits(125).Stderr, "session limit reached")
		e.Opty("send", id, `typed-text\n`).OK()
		e.Opty("wait", id).Exits(3)
		log := s.Stop(syscall.SIGTERM)

		harness.Lacks(t, log, "variable-value", "typed-text", "\x1b", `\u001b`)
		for message, parts := range map[string][]string{
			"start":   {"id:" + id, "project:" + e.Project, "exit 3"},
			"exit":    {"id:" + id, "project:" + e.Project, "exit 3", "result:exit-code", "status:3", "wallMs:", "cpuMs:"},
			"refused": {"one too many", "project:" + e.Project, "reason:session limit reached"},
		} {
			found := entries(t, log, message)
			harness.Equal(t, len(found), 1)
			harness.Contains(t, fmt.Sprint(found[0]), append(parts, "pid:", fmt.Sprint("uid:", e.UID))...)
		}
	})
}

func TestOnDemandLogIsPrivateAndRotated(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	const path = "~/.local/state/opencode-pty/supervisor.log"
	e.Write(path, strings.Repeat("old\n", 2<<20))
	e.Inside("true").OK()
	e.Opty("shutdown").OK()
	harness.Equal(t, len(entries(t, e.Log(), "exit")), 1)
	harness.Equal(t, e.Outside("stat -c %a "+path+"; head -n 1 "+path+".1").OK().Stdout, "600\nold\n")
}
