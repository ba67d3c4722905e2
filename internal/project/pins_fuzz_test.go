package project

import (
	"maps"
	"os"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

// Damaged pins are neither used nor overwritten, and an edit keeps those that were there.
func FuzzPins(f *testing.F) {
	for _, seed := range []string{`{"urls":{"a":"a.test:app"},"granted":true}`, `{"urls":{"a":"a.test:app"},"granted":1}`, "null", ""} {
		f.Add(seed)
	}
	d := Dir(f.TempDir())
	h.Must(f, d.EditPins("/app", func(*Pins) {}))
	f.Fuzz(func(t *testing.T, text string) {
		h.Must(t, os.WriteFile(d.pinsFile("/app"), []byte(text), 0o600))
		before, err := d.Pins("/app")
		editErr := d.EditPins("/app", func(pins *Pins) { pins.URLs["new"] = "b.test:app" })
		if err != nil {
			kept, _ := os.ReadFile(d.pinsFile("/app"))
			h.Equal(t, editErr != nil && len(before.URLs) == 0 && !before.Granted && string(kept) == text, true)
			return
		}
		after, err := d.Pins("/app")
		before.URLs["new"] = "b.test:app"
		h.Equal(t, err == nil && maps.Equal(before.URLs, after.URLs) && before.Granted == after.Granted, true)
	})
}
