package relay

import "testing"

func TestFindKey(t *testing.T) {
	for input, want := range map[string]int{
		"ab\x1d":                  2,
		"a\x1b[27;5;93~":          1,
		"\x1b[93;5u\x1d":          0,
		"\x1b[93;133u":            0, // with Num Lock on
		"\x1b[93:125;5:1u":        0,
		"\x1b[221;27;29;1;8;1_":   0,
		"\x1b[221;27;29;0;8;1_":   -1,
		"\x1b[93;5:3u":            -1,
		"\x1b[93u\x1b[93;7u\x1b[": -1,
		"\x1b[;;;~\x1b[_]":        -1,
	} {
		if got := findKey([]byte(input), ']'-'@'); got != want {
			t.Errorf("%q: got %d, want %d", input, got, want)
		}
	}
}
