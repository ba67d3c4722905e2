package gitconfig

import (
	"slices"
	"strings"
	"testing"
)

// Settings in the environment come through a file and through the environment unchanged, and so does a value that git has quoted.
func FuzzEnviron(f *testing.F) {
	f.Add(`'a.b'='it'\''s' 'Url.x y.insteadOf=z' 'c.d'=`)
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "\x00") {
			return
		}
		entries := FromEnviron([]string{"GIT_CONFIG_PARAMETERS=" + text})
		if !slices.Equal(FromEnviron(AddToEnviron(nil, entries)), entries) || !slices.Equal(Parse(Format(entries)), entries) {
			t.Fatalf("%q change on their way", entries)
		}
		quoted := strings.NewReplacer("'", `'\''`, "!", `'\!'`).Replace(text)
		if got := FromEnviron([]string{"GIT_CONFIG_PARAMETERS='a.b'='" + quoted + "'"}); !slices.Equal(got, []Entry{{"a.b", text}}) {
			t.Fatalf("as a value, it is read as %q", got)
		}
	})
}
