package netrule

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestRulesMatchWholeLabels(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1")
	}
	labels := rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "ab"}), 1, 3)
	rapid.Check(t, func(t *rapid.T) {
		base, name := labels.Draw(t, "base"), labels.Draw(t, "name")
		text := strings.ToUpper(strings.Join(base, "."))
		below := len(name) > len(base) && slices.Equal(name[len(name)-len(base):], base)
		for pattern, want := range map[string]bool{text: slices.Equal(name, base), "*." + text: below} {
			if rule, err := ParseRule(pattern); err != nil || rule.Matches(strings.Join(name, ".")) != want {
				t.Fatalf("%v matching %v is not %v: %v", pattern, name, want, err)
			}
		}
	})
}
