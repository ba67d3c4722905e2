package release

import (
	"encoding/json"
	"os/exec"
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// A world is the harness's, with opty's programs taken from bin. It remembers the
// command lines and configs that it was given.
type world struct {
	*h.Env
	bin      string
	commands [][]string
	configs  string
}

func eachUser(t *testing.T, bin string, test func(t *testing.T, w *world)) {
	for program, debianPackage := range map[string]string{"git": "git", "curl": "curl", python: "python3", "unshare": "util-linux"} {
		h.Need(t, program, debianPackage)
	}
	h.EachUser(t, func(t *testing.T, e *h.Env) { test(t, &world{Env: e, bin: bin}) })
}

// upgrade ends the supervisor, and goes over to today's programs.
func (w *world) upgrade() {
	w.T.Helper()
	w.Opty("shutdown").OK()
	w.bin = h.Bin
}

// program notes a command line of one of opty's programs, and returns it with the program's path.
func (w *world) program(argv ...string) []string {
	w.commands = append(w.commands, argv)
	return append([]string{w.bin + "/" + argv[0]}, argv[1:]...)
}

func (w *world) Command(argv ...string) *exec.Cmd { return w.Env.Command(w.program(argv...)...) }

func (w *world) Opty(args ...string) h.Result {
	w.T.Helper()
	return w.Exec(w.Command(append([]string{"opty"}, args...)...))
}

func (w *world) Inside(script string, flags ...string) h.Result {
	w.T.Helper()
	return w.Opty(shellArgs("run", script, flags)...)
}

func (w *world) Start(script string, flags ...string) string {
	w.T.Helper()
	return strings.TrimSpace(w.Opty(shellArgs("start", script, flags)...).OK().Stdout)
}

func (w *world) Supervise(flags ...string) *h.Supervisor {
	w.T.Helper()
	return w.SuperviseWith(w.Command(append([]string{supervisor, "--socket", w.Socket}, flags...)...))
}

func (w *world) Config(content string) {
	w.configs += "\n" + content
	w.Env.Config(content)
}

func shellArgs(command, script string, flags []string) []string {
	return slices.Concat([]string{command}, flags, []string{"--", "sh", "-c", script})
}

// otherProject makes a second project, and returns its path.
func (w *world) otherProject() string {
	w.Write("~/code/other/marker", "the other project\n")
	return w.Path("~/code/other")
}

// The tests spell out the released JSON, since today's types could be renamed along with it.
type (
	session struct {
		ID, Status, Project, Title, Owner string
	}
	entry  struct{ Topic, Value, Reason string }
	policy struct {
		Config        string
		Entries       []entry
		OpencodeShell bool
	}
	diagnosis struct {
		Verdict string
		Checks  []check
	}
	check struct {
		Name string
		OK   bool
	}
)

func decode[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

func (w *world) sessions() []session {
	w.T.Helper()
	return decode[[]session](w.T, w.Opty("ls", "--json").OK().Stdout)
}

func (w *world) policy(flags ...string) policy {
	w.T.Helper()
	return decode[policy](w.T, w.Opty(append([]string{"policy", "--json"}, flags...)...).OK().Stdout)
}

// shows fails unless `opty policy` has the entry.
func (w *world) shows(topic, value string, flags ...string) {
	w.T.Helper()
	entries := w.policy(flags...).Entries
	if !slices.ContainsFunc(entries, func(e entry) bool { return e.Topic == topic && e.Value == value }) {
		w.T.Fatalf("with %q, the policy lacks %s %s: %v", flags, topic, value, entries)
	}
}

// enforces says whether the world's supervisor has the cgroup controller.
func (w *world) enforces(controller string) bool {
	w.T.Helper()
	return slices.Contains(decode[diagnosis](w.T, w.Opty("doctor", "--json").OK().Stdout).Checks, check{controller, true})
}
