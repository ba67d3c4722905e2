package mcpserver

import (
	"bytes"
	"encoding/json"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// Each line that is not blank is either passed on as one JSON value, or answered.
func FuzzLines(f *testing.F) {
	f.Add([]byte("{\"id\":1}\r\n\n{} {}\n[1,\n2]\n\xff\n7"))
	f.Fuzz(func(t *testing.T, input []byte) {
		var both bytes.Buffer
		passJSON(bytes.NewReader(input), &both, &output{to: &both})
		for line := range bytes.Lines(input) {
			if line = bytes.TrimSpace(line); len(line) > 0 {
				got, err := both.ReadBytes('\n')
				h.Must(t, err)
				h.Equal(t, json.Valid(got), true)
				h.Equal(t, string(got) == string(line)+"\n", json.Valid(line))
			}
		}
		h.Equal(t, both.Len(), 0)
	})
}
