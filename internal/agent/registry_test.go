package agent

import (
	"os"
	"testing"
	"time"

	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/session"
	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

// shell runs a script as the agent's own shell tool does.
func (c client) shell(text string) *session.Session {
	c.t.Helper()
	launch := &api.Launch{Argv: []string{"sh", "-c", text}, AgentToken: c.token}
	s, _, err := c.Launch(c.t.Context(), session.Request{Launch: launch, Caller: c, Dir: c.dir, Received: time.Now()})
	h.Must(c.t, err)
	return s
}

func TestLeaveEndsAllThatIsTheAgentsAndWaitsForNoOther(t *testing.T) {
	f := newFixture(t)
	leaving, staying := f.register("app", api.Register{}), f.register("app", api.Register{})
	leaving.spawn(stay)
	shell, kept := leaving.shell(stay), staying.spawn(stay)
	answerLeaving, answerStaying := leaving.pend(), staying.pend()

	f.Leave(leaving.token)

	h.Equal(t, shell.HasEnded(), true)
	h.Equal(t, shell.Describe().Exit.Result, wire.ResultStopped)
	h.Equal(t, answerLeaving(), errUnregistered)
	h.Equal(t, answerStaying(), errDenied)
	leaving.refused(tools.NameList, nil, errUnregistered)
	h.Equal(t, len(f.sessions.All()), 1)
	h.Equal(t, staying.call(tools.NameRead, args{"id": kept}).Status, api.Running)
}

func TestAReadOnlyAgentStaysSoInAnyDirectory(t *testing.T) {
	f := newFixture(t)
	f.openDir("app/.git")
	readOnly := f.registerAs("app", api.Register{}, func(dir *session.Workdir) { dir.ReadOnlyDir = dir.Path })
	for status, c := range []client{f.register("app", api.Register{}), readOnly} {
		c.dir = f.openDir("app/src")
		h.Equal(t, *c.finish(c.spawn("test -w .")).ExitCode, status)
		exit, err := c.shell("test -w .").Exit()
		h.Must(t, err)
		h.Equal(t, exit.Status(), status)
	}
}

func TestAShownPathIsDroppedOnceItLeadsElsewhere(t *testing.T) {
	f := newFixture(t)
	shown, other := f.openDir("shown").Name(), f.home+"/other"
	h.Must(t, os.WriteFile(shown+"/file", nil, 0o644))
	c := f.register("app", api.Register{Flags: api.Flags{RO: []string{shown}}})
	const look = "test -e ~/shown/file || test -e ~/other/file"
	h.Equal(t, *c.finish(c.spawn(look)).ExitCode, 0)

	h.Must(t, os.Rename(shown, other))
	h.Must(t, os.Symlink(other, shown))
	h.Equal(t, *c.finish(c.spawn(look)).ExitCode, 1)
}

func TestPlaceholdersProtectRunningSessionsAndLeaveWithTheAgent(t *testing.T) {
	f := newFixture(t)
	earlier := f.register("app", api.Register{})
	id := earlier.spawn(stay + "; test -L opencode.json && ! rm opencode.json && ! echo x > opencode.json")
	holder := f.register("app", api.Register{Placeholders: true})

	earlier.call(tools.NameWrite, args{"id": id, "data": "\n"})
	result := earlier.finish(id)
	h.Equal(t, *result.ExitCode, 0)
	h.Lacks(t, result.Text, "WARNING")

	f.Leave(holder.token)
	left, err := os.ReadDir(holder.dir.Name())
	h.Must(t, err)
	h.Equal(t, len(left), 0)
}
