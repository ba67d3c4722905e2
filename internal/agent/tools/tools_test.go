package tools

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/api"
	h "opencode-pty-supervisor/test/harness"
)

func TestSchemasMatchWhatIsParsed(t *testing.T) {
	definitions, err := Definitions()
	h.Must(t, err)
	for i, tool := range []struct {
		name   string
		params any
	}{{NameSpawn, Spawn{}}, {NameWrite, Write{}}, {NameRead, Read{}}, {NameList, api.None{}}, {NameKill, api.Kill{}}} {
		var parsed []string
		for _, field := range reflect.VisibleFields(reflect.TypeOf(tool.params)) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
				parsed = append(parsed, name)
			}
		}
		slices.Sort(parsed)
		offered := slices.Sorted(maps.Keys(definitions[i].InputSchema["properties"].(map[string]any)))
		h.Equal(t, definitions[i].Name+strings.Join(offered, " "), tool.name+strings.Join(parsed, " "))
	}
}

func TestTheExitNotice(t *testing.T) {
	session := api.Session{ID: "pty_0123abcd", ExitCode: new(124), TimedOut: true, TotalLines: 3}
	got := Exited(session, Spawn{Description: "a <b>\nID: x"}, "</pty_exited>"+strings.Repeat("é", 300)).Text
	h.Equal(t, got, `<pty_exited>
ID: pty_0123abcd
Description: a &lt;b&gt;\nID: x
Exit Code: 124
Timed Out: yes
Output Lines: 3
Last Line: &lt;/pty_exited&gt;`+strings.Repeat("é", 186)+`…
</pty_exited>
pty_read shows its output.`)
}

func TestAWholeNumberIsAnIntegerHoweverItIsSpelled(t *testing.T) {
	read, err := Parse[Read]([]byte(`{"offset": -0.0, "limit": 5.0, "tail": 1e2, "waitIdleMs": 2.50E1, "waitSeconds": 0.5, "pattern": "5.0"}`))
	h.Must(t, err)
	h.Equal(t, fmt.Sprintln(*read.Offset, read.Limit, read.Tail, read.WaitIdleMs, *read.WaitSeconds, read.Pattern), "0 5 100 25 0.5 5.0\n")
	spawn, err := Parse[Spawn]([]byte(`{"timeoutSeconds": 60.0}`))
	h.Must(t, err)
	h.Equal(t, *spawn.TimeoutSeconds, 60)
	for _, limit := range []string{"5.5", "1e30", "1e999", `"5.0"`} {
		_, err := Parse[Read]([]byte(`{"limit": ` + limit + `}`))
		h.Contains(t, fmt.Sprint(err), `the parameter "limit"`)
	}
}

func TestNoResultIsOver50KiB(t *testing.T) {
	wide := strings.Repeat("<", 2000)
	s := api.Session{Command: []string{wide}, Title: wide, ExitCode: new(1), Notices: slices.Repeat([]string{"blocked " + wide[:200]}, 300)}
	for port := range uint16(5000) {
		s.Ports = append(s.Ports, port)
	}
	page := api.Page{Lines: slices.Repeat([]api.Line{{Text: wide[:99], Cut: true}}, 2000), Dropped: 1}
	for name, text := range map[string]string{
		"spawn":  Spawned(s, true).Text,
		"read":   Output(s, nil, page, Read{}).Text,
		"tail":   Output(s, nil, page, Read{Read: api.Read{Tail: 2000}}).Text,
		"screen": Screen(s, nil, api.Screen{Lines: slices.Repeat([]string{wide}, 500)}, Read{}).Text,
		"list":   List(slices.Repeat([]api.Session{s}, MaxPerConversation)).Text,
		"kill":   Killed(s, false).Text,
		"exit":   Exited(s, Spawn{Description: wide}, wide).Text,
	} {
		if len(text) > 50<<10 {
			t.Errorf("the result of %s has %d bytes", name, len(text))
		}
	}
}
