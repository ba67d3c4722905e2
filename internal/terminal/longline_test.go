package terminal

import (
	"strings"
	"testing"
)

func TestALongLineKeepsItsTextButFewGlyphs(t *testing.T) {
	for _, unit := range []string{"x", "日", "a日e\u0301"} {
		line := strings.Repeat(unit, 200_000)
		c := cleaner{cols: defaultCols}
		if got := string(c.finish([]byte("\x1b[1m" + line + "?\b!\r"))); got != line+"!" {
			t.Errorf("a line of %q came out with %d bytes, want %d", unit, len(got), len(line)+1)
		}
		if cap(c.glyphs) > 2*maxEditable {
			t.Errorf("a line of %q took %d glyphs", unit, cap(c.glyphs))
		}
		if got := string(c.finish([]byte("é"))); got != "é" {
			t.Errorf("the next line is %.20q", got)
		}
	}
}
