package terminal

import (
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestCluesNeverHideAMatch(t *testing.T) {
	atoms := rapid.SampledFrom([]string{"s", "K", "ſ", "\u212a", "|", "(s|Kk)", "k?", "S+", ".", "(?i:s)", "^"})
	rapid.Check(t, func(t *rapid.T) {
		source := strings.Join(rapid.SliceOfN(atoms, 1, 4).Draw(t, "atoms"), "")
		p, err := compile(source, rapid.Bool().Draw(t, "ignoreCase"))
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range rapid.SliceOfN(rapid.StringOf(rapid.RuneFrom([]rune("sSkKſ"))), 20, 20).Draw(t, "texts") {
			equal(t, p.match([]byte(text)), p.re.MatchString(text))
		}
	})
}
