package neighbours

import (
	"fmt"
	"strconv"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestAllowDoesNotKeepARemovedMapping(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.New(t)
	rule, fetch := hostServer(t)
	superviseInPrivateMounts(e)
	e.Config(mapping)
	e.Opty("allow", rule).OK()
	h.Equal(t, e.Inside(fetch).OK().Stdout, "reached\n")

	e.Config("")
	h.Equal(t, e.Inside(fetch).OK().Stdout, "blocked\n")

	// The grant itself has lasted.
	e.Config(mapping)
	h.Equal(t, e.Inside(fetch).OK().Stdout, "reached\n")
}

func TestGrantAndTmpOutlastWorkInOtherProjects(t *testing.T) {
	h.EachUser(t, func(t *testing.T, a *h.Env) {
		rule, fetch := hostServer(t)
		look := fetch + "; cat /tmp/note || echo none"
		supervisor := a.Supervise()
		a.Config(mapping)
		a.Opty("allow", rule).OK()
		session := openShell(a)
		h.Equal(t, session.ask("echo kept | tee /tmp/note"), "kept")
		first := workspaceOf(supervisor, session)
		session.leave()

		for i := range 9 {
			h.Equal(t, neighbour(a, fmt.Sprint("other", i)).Inside(look).OK().Stdout, "blocked\nnone\n")
		}
		await(t, first.pidfd, "the eviction of the workspace that has been idle longest")

		h.Equal(t, a.Inside(look).OK().Stdout, "reached\nkept\n")
	})
}

func TestAllowReachesAShellFromBeforeANewMount(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.New(t)
	rule, fetch := hostServer(t)
	supervisor := superviseInPrivateMounts(e)
	e.Config(mapping)
	e.Write("data/file", "covered\n")
	older := openShell(e)

	e.Exec(e.Command("nsenter", "--mount", "--target", strconv.Itoa(supervisor.Process.Pid),
		"sh", "-c", `mount -t tmpfs tmpfs "$0" && echo mounted > "$0/file"`, e.Path("data"))).OK()
	h.Equal(t, e.Inside("cat data/file").OK().Stdout, "mounted\n")
	h.Equal(t, older.ask(fetch), "blocked")

	e.Opty("allow", rule).OK()
	h.Equal(t, older.ask(fetch), "reached")
	h.Equal(t, e.Inside(fetch).OK().Stdout, "reached\n")
	older.leave()
}
