package tools

import (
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
