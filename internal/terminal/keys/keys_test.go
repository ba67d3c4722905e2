package keys

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
)

func TestDecode(t *testing.T) {
	for text, want := range map[string]string{
		``:             "",
		`a\n\r\t\\b`:   "a\n\r\t\\b",
		`\\n`:          `\n`,
		`\x5cn`:        `\n`,
		`\x03\xFf\x00`: "\x03\xff\x00",
		`\x414`:        "A4",
		`\u00e9\u65E5`: "é日",
		`\ud83d\ude00`: "😀",
		`\ufffd`:       "\ufffd",
		"raw \xff é":   "raw \xff é",
	} {
		if got := string(Decode(text)); got != want {
			t.Errorf("Decode(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestOtherBackslashesStay(t *testing.T) {
	for _, text := range []string{`\`, `\e\a\0\d\"`, `\x`, `\x4`, `\xg0`, `\x+1`, `\X41`, `\u12`, `\u{41}`, `\u1_00`, `\ud83d`, `\ud83dx`, `\ude00\ud83d`} {
		if got := string(Decode(text)); got != text {
			t.Errorf("Decode(%q) = %q", text, got)
		}
	}
}

func FuzzAnyBytesCanBeSpelled(f *testing.F) {
	f.Add([]byte("a\\n\\x41\\ud83d\x00\xff\\"))
	f.Fuzz(func(t *testing.T, data []byte) {
		var hex strings.Builder
		for _, b := range data {
			fmt.Fprintf(&hex, `\x%02x`, b)
		}
		for _, text := range []string{hex.String(), strings.ReplaceAll(string(data), `\`, `\\`)} {
			if got := Decode(text); !bytes.Equal(got, data) {
				t.Errorf("Decode(%q) = %q, want %q", text, got, data)
			}
		}
		if got := Decode(string(data)); len(got) > len(data) {
			t.Errorf("Decode(%q) grew to %q", data, got)
		}
	})
}
