package release

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	h "opencode-pty-supervisor/test/harness"
)

type (
	args  = map[string]any
	agent struct {
		*mcp.ClientSession
		t testing.TB
	}
	toolResult struct {
		Text, ID, Status     string
		TotalLines, ExitCode int
	}
	schema struct {
		Type             string
		Minimum, Maximum *float64
		Items            *schema
		Properties       map[string]schema
		Required         []string
	}
)

func (w *world) connect(argv ...string) agent {
	w.T.Helper()
	transport := &mcp.CommandTransport{Command: w.Command(argv...)}
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(w.T.Context(), transport, nil)
	h.Must(w.T, err)
	w.T.Cleanup(func() { _ = session.Close() })
	return agent{session, w.T}
}

func convert[T any](t testing.TB, value any) T {
	text, err := json.Marshal(value)
	h.Must(t, err)
	return decode[T](t, string(text))
}

func (a agent) call(name string, with args) toolResult {
	a.t.Helper()
	reply, err := a.CallTool(a.t.Context(), &mcp.CallToolParams{Name: name, Arguments: with})
	h.Must(a.t, err)
	result := convert[toolResult](a.t, reply.StructuredContent)
	if result.Text = reply.Content[0].(*mcp.TextContent).Text; reply.IsError {
		a.t.Fatalf("%s %v failed: %s", name, with, result.Text)
	}
	return result
}

func (a agent) schemas() map[string]schema {
	list, err := a.ListTools(a.t.Context(), nil)
	h.Must(a.t, err)
	schemas := map[string]schema{}
	for _, tool := range list.Tools {
		schemas[tool.Name] = convert[schema](a.t, tool.InputSchema)
	}
	return schemas
}

var mcpScenarios = []scenario{toolsOf("opty mcp"), toolsOf(mcpServer)}

func toolsOf(command string) scenario {
	return scenario{"the tools of " + command, offersOf(command), func(t *testing.T, w *world) {
		w.Write("sub/file", "")
		a := w.connect(strings.Fields(command)...)
		id := a.call("pty_spawn", args{
			"command": "sh", "args": []string{"-c", `stty -echo; pwd; read line; echo "got:$line"; echo last; exit 7`},
			"workdir": "sub", "title": "greeter", "description": "greets", "timeoutSeconds": 600,
		}).ID
		h.Contains(t, a.call("pty_read", args{"id": id, "waitFor": "/SUB$", "ignoreCase": true, "waitSeconds": 120}).Text, "0| "+w.Path("sub"))
		h.Equal(t, a.call("pty_read", args{"id": id, "waitIdleMs": 1}).Status, "running")
		h.Contains(t, a.call("pty_list", nil).Text, id, "greeter")
		a.call("pty_write", args{"id": id, "data": `h\u00e9llo\n`})
		ended := a.call("pty_read", args{"id": id, "waitExit": true, "waitSeconds": 120})
		h.Equal(t, ended, toolResult{ended.Text, id, "exited", 3, 7})

		for line, selection := range map[string]args{"1| got:héllo": {"offset": 1, "limit": 1}, "2| last": {"tail": 1}, "0| /": {"pattern": "sub$"}} {
			selection["id"] = id
			text := a.call("pty_read", selection).Text
			h.Contains(t, text, line)
			h.Equal(t, strings.Count(text, "| "), 1)
		}
		h.Contains(t, a.call("pty_read", args{"id": id, "screen": true}).Text, "\ngot:héllo\nlast\n")

		sleeper := a.call("pty_spawn", args{"command": "sleep", "args": []string{"1000"}}).ID
		h.Equal(t, a.call("pty_kill", args{"id": sleeper}).Status, "killed")
		a.call("pty_kill", args{"id": sleeper, "cleanup": true})
		h.Lacks(t, a.call("pty_list", nil).Text, sleeper)
	}}
}

func TestTheToolsStillTakeTheirParameters(t *testing.T) {
	eachRelease(t, func(t *testing.T, r release) {
		w := &world{Env: h.New(t), bin: r.whole}
		released := w.connect(mcpServer).schemas()
		h.Contains(t, strings.Join(slices.Collect(maps.Keys(released["pty_read"].Properties)), " "), "waitFor")
		w.upgrade()
		today := w.connect(mcpServer).schemas()
		for name, was := range released {
			checkAccepts(t, name, was, today[name])
		}
	})
}

// checkAccepts fails if a value could have been valid then, and not be now.
func checkAccepts(t *testing.T, name string, was, is schema) {
	if is.Type != was.Type {
		t.Errorf("%s had the type %q, and has %q", name, was.Type, is.Type)
		return
	}
	if is.Minimum != nil && (was.Minimum == nil || *is.Minimum > *was.Minimum) || is.Maximum != nil && (was.Maximum == nil || *is.Maximum < *was.Maximum) {
		t.Errorf("%s has a narrower range", name)
	}
	for _, required := range is.Required {
		if !slices.Contains(was.Required, required) {
			t.Errorf("%s now requires %s", name, required)
		}
	}
	if was.Items != nil && is.Items != nil {
		checkAccepts(t, name+"[]", *was.Items, *is.Items)
	}
	for property, inner := range was.Properties {
		checkAccepts(t, name+"."+property, inner, is.Properties[property])
	}
}
