package release

import (
	"fmt"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// handOver connects, and becomes the helper. The test cannot connect by itself,
// since it may be another user than the supervisor's.
const handOver = `
import os, socket, sys
peer = socket.socket(socket.AF_UNIX)
peer.connect(os.environ["OPTY_SOCKET"])
assert (peer.fileno(), os.open(".", os.O_RDONLY)) == (3, 4)
os.set_inheritable(3, True)
os.set_inheritable(4, True)
os.execv(sys.argv[1], sys.argv[1:])`

// helper needs a supervisor that is already running.
func (w *world) helper(args ...string) *h.Job {
	w.T.Helper()
	argv := w.program(append([]string{helper}, args...)...)
	return w.Spawn(w.Env.Command(append([]string{python, "-ISc", handOver}, argv...)...))
}

// registerAgent returns a token that lasts until the job's stdin is closed.
func (w *world) registerAgent(parameters string) (*h.Job, string) {
	w.T.Helper()
	agent := w.helper("--relay")
	_, _ = fmt.Fprintln(agent.Stdin, "host", parameters)
	return agent, decode[struct{ Host string }](w.T, agent.Line()).Host
}

func exitRecord(result h.Result) string {
	lines := strings.Split(strings.TrimSpace(result.Stderr), "\n")
	return lines[len(lines)-1]
}

type ending struct {
	Result                       string
	ExecMainCode, ExecMainStatus int
}

var helperScenarios = []scenario{
	{"helper", offersOf(helper), func(t *testing.T, w *world) {
		w.Supervise()
		job := w.helper("0", "sh", "-c", `read line; echo "got:$line $(stty size) $(umask) $PATH"; exit 7`)
		_, _ = fmt.Fprintln(job.Stdin, "hello")
		result := job.Finish().Exits(7)
		h.Contains(t, result.Stdout, "got:hello 40 120 0077 /usr/bin:/bin\r\n")
		h.Equal(t, decode[ending](t, exitRecord(result)), ending{"exit-code", 1, 7})
	}},
	helperOptions("-"),
	helperOptions("--"),
}

func helperOptions(dashes string) scenario {
	project, owner, title, relay := dashes+"project", dashes+"owner", dashes+"title", dashes+"relay"
	return scenario{"helper with " + dashes, offersOf(helper, project, owner, title, relay), func(t *testing.T, w *world) {
		w.Supervise()
		job := w.helper(project, w.Path("~/code"), owner, "someone", title, "sleeper", "0", "sh", "-c", "pwd; exec sleep 1000")
		h.Equal(t, job.Line(), w.Project)
		relaying := w.helper(relay)
		_, _ = fmt.Fprintln(relaying.Stdin, "list {}")
		listed := decode[[]session](t, relaying.Line())[0]
		h.Equal(t, listed, session{listed.ID, "running", w.Path("~/code"), "sleeper", "someone"})
		h.Must(t, job.Stdin.Close())
		h.Equal(t, decode[ending](t, exitRecord(job.Finish().Exits(143))), ending{"stopped", 2, 15})
	}}
}
