package terminal

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/vt"
	"pgregory.net/rapid"
)

func picture(s Screen) string {
	return fmt.Sprintf("%s @%d,%d", strings.Join(s.Lines, "|"), s.CursorRow, s.CursorCol)
}

func TestScreen(t *testing.T) {
	for name, c := range map[string]struct{ output, want string }{
		"wrap":             {"abcdefg", "abcde|fg| @1,2"},
		"pending wrap":     {"abcde\x1b[K\r\nf", "abcde|f| @1,1"},
		"no wrap":          {"\x1b[?7labcdefg", "abcdg|| @0,4"},
		"scroll":           {"1\r\n2\r\n3\r\n4", "2|3|4 @2,1"},
		"region":           {"top\x1b[2;3r\x1b[3H1\r\n2\r\n3", "top|2|3 @2,1"},
		"region too large": {"\x1b[2;99r\x1b[9H1\r\n2", "|1|2 @2,1"},
		"newline mode":     {"\x1b[20ha\nb", "a|b| @1,1"},
		"origin":           {"\x1b[2;3r\x1b[?6hx", "|x| @1,1"},
		"wide":             {"世界人", "世界|人| @1,2"},
		"half of wide":     {"世界\x1b[2Gx", " x界|| @0,2"},
		"combining":        {"e\u0301x", "e\u0301x|| @0,2"},
		"insert mode":      {"abc\r\x1b[4hx", "xabc|| @0,1"},
		"erase above":      {"1\r\nabc\x1b[2G\x1b[1J", "|  c| @1,1"},
		"clear scrollback": {"a\x1b[3J", "a|| @0,1"},
		"saved cursor":     {"a\x1b[s\r\nb\x1b[uc", "ac|b| @0,2"},
		"line drawing":     {"\x1b(0lqk\x1b(Bq", "┌─┐q|| @0,4"},
		"drawing in G2":    {"\x1b*0q\x1bnq\x0fq", "q─q|| @0,3"},
		"tab stops":        {"\x1b[3G\x1bH\r\tx\ty", "  x y|| @0,4"},
		"alternate":        {"main\x1b[?1049h\x1b[Halt", "alt|| @0,3"},
		"back to main":     {"main\x1b[?1049h\x1b[Halt\x1b[?1049l", "main|| @0,4"},
		"huge repeat":      {"x\x1b[2147483647b", "xxxxx|x| @1,1"},
	} {
		t.Run(name, func(t *testing.T) { equal(t, picture(written(5, 3, c.output).Screen()), c.want) })
	}
}

// The sequences here are those that the reference implements as xterm does.
func TestScreenAgreesWithAnotherEmulator(t *testing.T) {
	step := rapid.Custom(func(t *rapid.T) string {
		n := rapid.IntRange(1, 7)
		return fmt.Sprintf("\x1b[%d;%dH", n.Draw(t, "row"), n.Draw(t, "col")) + rapid.SampledFrom([]string{
			"ab", "0123456789ABCDE", "\n", "\r", "\b", "\tx", "\x1bM", "\x1bD", "\x1b[K", "\x1b[1K", "\x1b[2K", "\x1b[J",
			"\x1b[3X", "\x1b[L\x1b[H", "\x1b[2M\x1b[H", "\x1b[2S", "\x1b[2T", "\x1b[2;4r", "\x1b[r", "\x1b[2Cx",
			"\x1b7\x1b[r\x1b8\x1b[2@", "\x1b7\x1b[r\x1b8\x1b[2P", // it ignores these outside the scroll region
		}).Draw(t, "action")
	})
	reference := vt.NewEmulator(12, 5)
	rapid.Check(t, func(t *rapid.T) {
		output := "\x1bc" + strings.Join(rapid.SliceOfN(step, 10, 60).Draw(t, "steps"), "")
		if _, err := reference.WriteString(output); err != nil {
			t.Fatal(err)
		}
		want := Screen{Lines: strings.Split(reference.String(), "\n"), CursorRow: reference.CursorPosition().Y, CursorCol: reference.CursorPosition().X}
		equal(t, picture(written(12, 5, output).Screen()), picture(want))
	})
}

func TestResize(t *testing.T) {
	term := written(6, 3, "1\r\nabc世\r\n3")
	term.Resize(4, 2)
	equal(t, picture(term.Screen()), "abc|3 @1,1")
	term.Resize(1<<30, -1)
	equal(t, []int{term.Screen().Cols, term.Screen().Rows}, []int{maxCols, defaultRows})
}

func TestModesSurviveAFlood(t *testing.T) {
	term := written(10, 3, "\x1b[?1049h\x1b[?2004h")
	defer term.Close()
	flood(term, "flood\r\n", 3<<20)
	term.Write([]byte("end"))
	equal(t, picture(term.Screen()), "flood|flood|end @2,3")
	equal(t, term.display.grid.State, stateAfter("\x1b[?1049h\x1b[?2004h"))
}

func TestSlowOutputKeepsWhatLeftTheTail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term := written(10, 2, "header")
		defer term.Close()
		for range 20 {
			flood(term, "\x1b[2Htick", 64<<10)
			time.Sleep(time.Second)
		}
		equal(t, picture(term.Screen()), "header|tick @1,4")
	})
}

// checkRedraw requires a redraw to bring a terminal in another state to the same.
func checkRedraw(t rapid.TB, before, after string, cols, rows int) {
	term := written(7, 4, before)
	term.Resize(cols, rows)
	term.Write([]byte(after))
	term.Close()
	screen := term.Screen()

	replica := written(cols, rows, watched(after), "\x1b[?1049h\x1b[?1003h\x1b[>1u", string(term.display.grid.redraw(false)))
	replica.Close()
	equal(t, replica.Screen(), screen)
	got, want := replica.display.grid, term.display.grid
	equal(t, want.State, term.modes)
	equal(t, replayed(got.State), replayed(want.State))
	equal(t, got.cursor, want.cursor)
	for y := range want.rows {
		got.rows[y].extend(screen.Cols)
		want.rows[y].extend(screen.Cols)
		for x, c := range want.rows[y].cells {
			if !c.glyph.covered() && got.rows[y].cells[x] != c {
				t.Fatalf("cell %d,%d is %v, want %v", y, x, got.rows[y].cells[x], c)
			}
		}
	}
}

func TestRedraw(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := rapid.IntRange(1, 12)
		checkRedraw(t, anyOutput.Draw(t, "before"), anyOutput.Draw(t, "after"), size.Draw(t, "cols"), size.Draw(t, "rows"))
	})
}

func FuzzScreen(f *testing.F) {
	f.Add("世界\x1b[2;3r\x1b[?6h\x1b7\x1b[?1049h", "\x1b[44m\x1b[2@é\u0301\x1b[P\x1b[K\x1b8\x1b[4h\x1b[9b", uint8(5), uint8(3))
	f.Fuzz(func(t *testing.T, before, after string, cols, rows uint8) {
		checkRedraw(t, before, after, int(cols%16)+1, int(rows%8)+1)
	})
}

func BenchmarkGrid(b *testing.B) {
	benchmark(b, func(chunk []byte) func() {
		g := newGrid(120, 40)
		return func() { interpret(g, chunk) }
	})
}

func BenchmarkReferenceEmulator(b *testing.B) {
	benchmark(b, func(chunk []byte) func() {
		reference := vt.NewEmulator(120, 40)
		reference.SetScrollbackSize(1)
		return func() { _, _ = reference.Write(chunk) }
	})
}
