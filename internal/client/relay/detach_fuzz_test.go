package relay

import (
	"bytes"
	"testing"
)

// The key to detach with is found in each spelling, whatever was typed before it, and never in plain text.
func FuzzDetachKey(f *testing.F) {
	f.Add([]byte("a\x1b[93;5:3u\x1b[;;:_\x1b["))
	f.Fuzz(func(t *testing.T, typed []byte) {
		const key = 0x1d
		at := findKey(typed, key)
		if at >= 0 && typed[at] != key && typed[at] != 0x1b {
			t.Fatalf("it is found at %d", at)
		}
		if at < 0 {
			at = len(typed)
		}
		for _, spelling := range []string{"\x1d", "\x1b[93;5u", "\x1b[27;5;93~", "\x1b[221;27;29;1;8;1_"} {
			if got := findKey(append(bytes.Clone(typed), spelling...), key); got != at {
				t.Fatalf("%q is found at %d, not %d", spelling, got, at)
			}
		}
	})
}
