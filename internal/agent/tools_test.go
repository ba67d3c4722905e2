package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/agent/tools"
	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/terminal/console"
	h "opencode-pty-supervisor/test/harness"
)

var errDenied = errors.New("the user said no")

func deny(context.Context, api.Ask) error { return errDenied }

func TestBadArgumentsAreRefusedBeforeTheUserIsAsked(t *testing.T) {
	c := newFixture(t).register("app", api.Register{})
	id := c.spawn(stay)
	c.confirm = deny
	for _, test := range []struct {
		tool   string
		with   args
		reason string
	}{
		{"pty_other", nil, "unknown tool"},
		{tools.NameSpawn, args{}, "command"},
		{tools.NameSpawn, args{"command": "true", "env": args{}}, `unknown parameter "env"`},
		{tools.NameSpawn, args{"command": "true", "args": "-v"}, `"args" cannot be this string`},
		{tools.NameSpawn, args{"command": "true", "args": []string{"a\x00"}}, "NUL"},
		{tools.NameSpawn, args{"command": "true", "timeoutSeconds": 0}, "timeoutSeconds must be"},
		{tools.NameSpawn, args{"command": "true", "timeoutSeconds": 3601}, "timeoutSeconds must be"},
		{tools.NameWrite, args{"id": id}, `"data" is missing`},
		{tools.NameWrite, args{"id": id, "data": strings.Repeat("x", console.MaxWrite+1)}, "byte limit"},
		{tools.NameRead, args{"id": id, "waitSeconds": -1}, "waitSeconds must be"},
		{tools.NameRead, args{"id": id, "waitIdleMs": -1}, "negative"},
		{tools.NameRead, args{"id": id, "pattern": "("}, "pattern"},
		{tools.NameList, args{"all": true}, `unknown parameter "all"`},
		{tools.NameKill, args{}, "not found"},
	} {
		if _, err := c.try(test.tool, test.with); err == nil || !strings.Contains(err.Error(), test.reason) {
			t.Errorf("%s %.80v gave %v, want %q", test.tool, test.with, err, test.reason)
		}
	}
	h.Equal(t, c.sessions.Running(), 1)
}

func TestACommandWithSpacesGetsAHint(t *testing.T) {
	_, err := newFixture(t).register("app", api.Register{}).try(tools.NameSpawn, args{"command": "ls -l"})
	h.Contains(t, fmt.Sprint(err), "exit code 127", "put its arguments in args")
}

func TestOnlyWhatIsPermittedRunsOrIsTyped(t *testing.T) {
	permitting := newFixture(t).register("app", api.Register{})
	denying := permitting
	var asked []string
	denying.confirm, permitting.confirm = deny, func(_ context.Context, ask api.Ask) error {
		asked = append(asked, ask.Shell...)
		return nil
	}

	denying.refused(tools.NameSpawn, script("true"), errDenied)
	h.Equal(t, len(denying.sessions.All()), 0)
	id := permitting.call(tools.NameSpawn, args{"command": "head", "args": []string{"-n1"}}).ID
	denying.refused(tools.NameWrite, args{"id": id, "data": `denied\n`}, errDenied)
	permitting.call(tools.NameWrite, args{"id": id, "data": `permitted\n`})

	output := permitting.finish(id).Text
	h.Contains(t, output, "1| permitted")
	h.Lacks(t, output, "denied")
	h.Equal(t, strings.Join(asked, "|"), "head -n1|<stdin> permitted\n")
}

func TestTheUserIsAskedAboutADirectoryOutsideTheProject(t *testing.T) {
	f := newFixture(t)
	shown := f.openDir("app-data")
	c := f.register("app", api.Register{Flags: api.Flags{RO: []string{shown.Name()}}})
	for dir, want := range map[*os.File]string{c.dir: "", f.openDir("app/src"): "", shown: shown.Name()} {
		c.dir, c.confirm = dir, func(_ context.Context, ask api.Ask) error {
			h.Equal(t, ask.ExternalDirectory, want)
			return errDenied
		}
		c.refused(tools.NameSpawn, script("true"), errDenied)
	}

	c.dir, c.confirm = f.openDir("unshown"), deny
	_, err := c.try(tools.NameSpawn, script("true"))
	h.Contains(t, fmt.Sprint(err), "not visible in its sandbox")
}

func TestPermissionIsForTheDirectoryThatWasAskedAbout(t *testing.T) {
	c := newFixture(t).register("app", api.Register{})
	c.dir = c.openDir("app/src")
	c.confirm = func(context.Context, api.Ask) error { return os.Rename(c.dir.Name(), c.dir.Name()+".moved") }
	_, err := c.try(tools.NameSpawn, script("true"))
	h.Contains(t, fmt.Sprint(err), "moved or replaced while permission was asked")
}

func TestAReadAfterAWaitShowsTheEnd(t *testing.T) {
	c := newFixture(t).register("app", api.Register{})
	id := c.spawn("seq -f line%g. 1000; exit 3")
	result := c.finish(id)
	h.Equal(t, *result.ExitCode, 3)
	h.Contains(t, result.Text, "line1000.")
	h.Lacks(t, result.Text, "line1.")
	h.Contains(t, c.call(tools.NameRead, args{"id": id, "waitExit": true, "offset": 0}).Text, "line1.")
}

func TestAnExitIsAnnouncedOnlyIfItIsStillWanted(t *testing.T) {
	c := newFixture(t).register("app", api.Register{})
	notifying := func(c client, text string) string {
		with := script(text)
		with["notifyOnExit"] = true
		return c.call(tools.NameSpawn, with).ID
	}
	c.finish(c.spawn("true"))
	c.call(tools.NameKill, args{"id": notifying(c, stay), "cleanup": true})
	notifying(c.in("deleted"), stay)
	h.Must(t, c.Forget(api.Forget{Token: c.token, Conversation: "deleted"}))

	id := notifying(c, "echo last words; exit 3")
	event := <-c.events
	h.Equal(t, event.ID, id)
	h.Equal(t, event.Conversation, c.conversation)
	h.Contains(t, event.Text, "Exit Code: 3", "Last Line: last words")
	h.Equal(t, len(c.events), 0)
}
