package terminals

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
)

func list(e *harness.Env) (sessions []api.Session) {
	e.T.Helper()
	harness.Must(e.T, json.Unmarshal([]byte(e.Opty("ls", "--json").OK().Stdout), &sessions))
	return sessions
}

func TestInputArrivesWholeOrIsRefused(t *testing.T) {
	e := newEnv(t)
	id := e.Start("stty -echo; echo ready; cat > received")
	e.Opty("wait", id, "--for", "ready").OK()

	most := strings.Repeat(strings.Repeat("é", 511)+".\n", 64)
	longest := strings.Repeat("x", 4095)
	harness.Contains(t, e.Opty("send", id, most+"x").Exits(125).Stderr, "UTF-8 byte limit")
	harness.Contains(t, e.Opty("send", id, "lost\n"+longest+"x\n").Exits(125).Stderr, "nothing was sent", "4095 bytes")
	e.Opty("send", id, most).OK()
	e.Opty("send", id, longest).OK()
	harness.Contains(t, e.Opty("send", id, "x\n").Exits(125).Stderr, "nothing was sent")
	e.Opty("send", id, `\n\x04`).OK()
	e.Opty("wait", id).OK()
	if got := e.Read("received"); got != most+longest+"\n" {
		t.Fatalf("%d bytes arrived, which are not the %d that were accepted", len(got), len(most+longest)+1)
	}
}

// fill sends to a command that is not reading until opty refuses.
func fill(e *harness.Env, id string) (accepted string) {
	e.T.Helper()
	e.Opty("wait", id, "--for", "ready").OK()
	for i := range 10 {
		text := strings.Repeat(strconv.Itoa(i), 60_000)
		if result := e.Opty("send", id, text); result.Status != 0 {
			harness.Contains(e.T, result.Stderr, "nothing was sent", "not reading")
			return accepted
		}
		accepted += text
	}
	e.T.Fatal("input is queued without bound")
	return ""
}

func TestACommandThatReadsNothingCanBeKilled(t *testing.T) {
	e := newEnv(t)
	id := e.Start("stty raw -echo; echo ready; exec sleep 1000")
	fill(e, id)
	harness.Equal(t, e.Inside("echo served").OK().Stdout, "served\n")
	e.Opty("kill", id).OK()
	e.Opty("wait", id).Exits(143)
}

func TestQueuedInputArrivesInOrder(t *testing.T) {
	e := newEnv(t)
	id := e.Start(`mkfifo size; stty raw -echo; echo ready; head -c "$(cat size)" > received`)
	accepted := fill(e, id)
	e.Outside("echo " + strconv.Itoa(len(accepted)) + " > size").OK()
	e.Opty("wait", id).OK()
	if got := e.Read("received"); got != accepted {
		t.Fatalf("%d bytes arrived, which are not the %d that were accepted", len(got), len(accepted))
	}
}

func TestOnlyTheLast64EndedSessionsAreKept(t *testing.T) {
	e := newEnv(t)
	running := e.Start("exec sleep 1000")
	var ids []string
	for i := range 66 {
		ids = append(ids, e.Start("echo "+strconv.Itoa(i)))
		e.Opty("wait", ids[i]).OK()
	}
	sessions := list(e)
	harness.Equal(t, len(sessions), 65)
	harness.Equal(t, sessions[0].ID, running)
	harness.Contains(t, e.Opty("read", ids[1]).Exits(125).Stderr, "not found")
	harness.Equal(t, e.Opty("read", ids[2]).OK().Stdout, "2\n")
}

func TestListShowsWhatOtherClientsHold(t *testing.T) {
	e := newEnv(t)
	job := e.Spawn(e.Command("opty", "run", "--", "sh", "-c", "echo ready; exec sleep 1000"))
	job.Line()
	sessions := list(e)
	harness.Equal(t, len(sessions), 1)
	harness.Equal(t, sessions[0].Project, e.Project)
	harness.Contains(t, e.Opty("read", sessions[0].ID).Exits(125).Stderr, "has no terminal")
	e.Opty("kill", sessions[0].ID).OK()
	job.Finish().Exits(143)
}

func TestAMarkerAfterAFloodIsFoundInFlatMemory(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	supervisor, _ := census.Find(e.Supervise().Process.Pid)
	id := e.Start(`flood() { yes 'compiled src/components/widget/index.ts in 12 ms, without any warnings' | head -c $1; echo; }
		flood 5000000; echo warm; read line; flood 100000000; echo MARKER; read line`)
	memory := func(marker string) int64 {
		harness.Equal(t, e.Opty("wait", id, "--for", marker).OK().Stdout, marker+"\n")
		harness.Contains(t, e.Opty("screen", id).OK().Stdout, "\n"+marker+"\n")
		size, err := supervisor.Memory("Anonymous")
		harness.Must(t, err)
		return size
	}
	before := memory("warm")
	e.Opty("send", id, `\n`).OK()
	if after := memory("MARKER"); after > before+max(before, 20<<20) {
		t.Fatalf("the supervisor grew from %d to %d bytes", before, after)
	}
}
