package placeholder

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/project"
	h "opencode-pty-supervisor/test/harness"
)

// A record that loads, in either format, is the same once it has been saved.
func FuzzRecord(f *testing.F) {
	file, err := os.Create(f.TempDir() + "/record")
	h.Must(f, err)
	defer file.Close()
	h.Must(f, (&record{Place: Place{Path: "/app/.mcp.json"}, Listed: exclusion{"/app/.git/info/exclude", "/app"}}).save(file))
	f.Add(read(file.Name()))
	f.Add([]byte("/app/.opencode\x00/app/.git/info/exclude\x00/app"))
	f.Fuzz(func(t *testing.T, data []byte) {
		h.Must(t, os.WriteFile(file.Name(), data, 0o600))
		_, _ = file.Seek(0, 0)
		r, err := load(file)
		if err != nil || r == nil {
			return
		}
		h.Must(t, r.save(file))
		_, _ = file.Seek(0, 0)
		if again, err := load(file); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v became %+v: %v", r, again, err)
		}
	})
}

// A placeholder's lines come and go without a change to the user's part of info/exclude.
func FuzzExclude(f *testing.F) {
	f.Add("*.log\nno newline", "a [b]*")
	e := exclusion{f.TempDir() + "/exclude", "/app"}
	f.Fuzz(func(t *testing.T, text, name string) {
		if strings.Contains(text, project.ExcludeMark) {
			return
		}
		h.Must(t, os.WriteFile(e.File, []byte(text), 0o600))
		h.Must(t, e.set("/app/"+name, true))
		h.Equal(t, string(project.WithoutOwnExcludes(read(e.File))), text)
		h.Must(t, e.set("/app/"+name, false))
		h.Equal(t, string(read(e.File)), text)
	})
}
