package release

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

func TestReleasedJSONFieldsAreStillThere(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		eachUser(t, r.whole, func(t *testing.T, w *world) {
			released := w.jsonFields()
			// These are left out when empty, so they show that the sessions did what they were meant to.
			h.Contains(t, strings.Join(released, "\n"),
				"ls[].profile:", "ls[].title:", "ls[].owner:", "ls[].ports[]:", "ls[].published[]:", "ls[].timedOut:", "ls[].notices[]:", "ls[].exit.result:",
				"policy.registries[]:", "denials[].port:", "doctor.checks[].name:", "exit.protections.seccomp:", "exit.notices[]:")
			w.upgrade()
			today := w.jsonFields()
			for _, field := range released {
				if !slices.Contains(today, field) {
					t.Errorf("today's JSON lacks %s", field)
				}
			}
		})
	})
}

// jsonFields fills in as many fields as it can, and returns each as "PATH: TYPE".
func (w *world) jsonFields() []string {
	const blocked = "getent hosts blocked.test"
	w.Write("~/.npmrc", "registry=https://npm.test/\n")
	port := loopback.FreePort(w.T)
	w.startServer(port, "--publish", port, "--title", "server", "--profile", "browser")
	w.Opty("wait", w.Start("exec sleep 1000", "--timeout", "10ms")).Exits(124)
	w.Opty("wait", w.Start(blocked)).Fails()
	// Port 22 of an allowed name is refused inside the workspace, and recorded with its port.
	w.Inside(fetch("app.test", "22"), "--allow", "app.test").Fails()
	h.Equal(w.T, w.helper("--owner", "someone", "0", "sh", "-c", "echo up; exec sleep 1000").Line(), "up")

	fields := map[string]bool{}
	for name, text := range map[string]string{
		"ls":      w.Opty("ls", "--json").OK().Stdout,
		"policy":  w.Opty("policy", "--json", "--memory", "512M").OK().Stdout,
		"doctor":  w.Opty("doctor", "--json").OK().Stdout,
		"denials": w.Opty("denials", "--json").OK().Stdout,
		"exit":    exitRecord(w.helper("0", "getent", "hosts", "another.test").Finish().Fails()),
	} {
		collectFields(fields, name, decode[any](w.T, text))
	}
	return slices.Sorted(maps.Keys(fields))
}

func collectFields(fields map[string]bool, path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for name, inner := range value {
			collectFields(fields, path+"."+name, inner)
		}
	case []any:
		for _, item := range value {
			collectFields(fields, path+"[]", item)
		}
	default:
		fields[fmt.Sprintf("%s: %T", path, value)] = true
	}
}
