package terminal

import (
	"bytes"
	"flag"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line overrides it
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func written(cols, rows int, chunks ...string) *Terminal {
	t := New(cols, rows, nil)
	for _, chunk := range chunks {
		t.Write([]byte(chunk))
	}
	return t
}

func flood(t *Terminal, unit string, size int) {
	chunk := bytes.Repeat([]byte(unit), 32<<10/len(unit)+1)
	for ; size > 0; size -= len(chunk) {
		t.Write(chunk)
	}
}

func equal[T any](t rapid.TB, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("\n got %#v\nwant %#v", got, want)
	}
}

func read(t rapid.TB, term *Terminal, q Query) Page {
	t.Helper()
	page, err := term.Read(q)
	if err != nil {
		t.Fatal(err)
	}
	return page
}

func texts(page Page) (lines []string) {
	for _, line := range page.Lines {
		lines = append(lines, line.Text)
	}
	return lines
}

// privateModes has some of each kind, and one that is unknown.
var privateModes = []int{1, 5, 6, 7, 9, 12, 25, 45, 47, 66, 69, 1000, 1002, 1004, 1006, 1015, 1016, 1047, 1048, 1049, 1051, 1061, 2004, 2027, 2048, 4711}

// anyOutput is dense in what terminals act on, well-formed or not.
var anyOutput = rapid.Custom(func(t *rapid.T) string {
	pieces := rapid.SampledFrom([]string{
		"a", "text ", "世", "\u0301", "\xff", "\xe4\xb8", "\u009b", "\r", "\n", "\b", "\t", "\x0e", "\x0f", "\a",
		"\x1b", "\x1b[", "\x1b]0;", "\x1bP", "\x1b\\", "\x1b7", "\x1b8", "\x1bM", "\x1bH", "\x1bc", "\x1b(0", "\x1b=",
		"\x1b[6n", "\x1b[c", "\x1b[!p", "\x1b[4h", "\x1b[1;44m", "\x1b[38;5;9m", "\x1b[48:2::1:2:3m",
	})
	control := rapid.Custom(func(t *rapid.T) string {
		n := rapid.SampledFrom([]string{"", "0", "1", "2", "3", "5", "99999999999"})
		final := rapid.SampledFrom([]byte("@ABCDEFGHIJKLMPSTXZbdgmrsu"))
		return fmt.Sprintf("\x1b[%s;%s%c", n.Draw(t, "a"), n.Draw(t, "b"), final.Draw(t, "final"))
	})
	mode := rapid.Custom(func(t *rapid.T) string {
		return fmt.Sprintf("\x1b[?%d%c", rapid.SampledFrom(privateModes).Draw(t, "mode"), rapid.SampledFrom([]byte("hhllsr")).Draw(t, "final"))
	})
	setting := rapid.SampledFrom([]string{
		"\x1b[>1u", "\x1b[>31u", "\x1b[<u", "\x1b[<2u", "\x1b[=5u", "\x1b[=2;2u", "\x1b[=1;3u", "\x1b[>4;2m", "\x1b[>4m", "\x1b[>n",
		"\x1b[>4;1f", "\x1b[>1s", "\x1b[5 q", "\x1b[20h", "\x1b[12l", "\x1b)0", "\x1b*A", "\x1bn", "\x1b]0;\x0e\a",
	})
	return strings.Join(rapid.SliceOfN(rapid.OneOf(pieces, control, pieces, mode, setting), 20, 200).Draw(t, "pieces"), "")
})

// checkText requires clean lines that do not depend on the chunking.
func checkText(t rapid.TB, output []byte, chunk int) {
	whole, pieces := written(10, 4, string(output)), New(10, 4, nil)
	for p := range slices.Chunk(output, chunk) {
		pieces.Write(p)
	}
	whole.Close()
	pieces.Close()
	equal(t, pieces.modes, whole.modes)
	page := read(t, whole, Query{})
	equal(t, read(t, pieces, Query{}), page)
	for _, text := range texts(page) {
		if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return r != '\t' && unicode.IsControl(r) }) {
			t.Fatalf("unclean line %q", text)
		}
	}
}

func TestChunkingDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		checkText(t, []byte(anyOutput.Draw(t, "output")), rapid.IntRange(1, 9).Draw(t, "chunk"))
	})
}

func FuzzCleaner(f *testing.F) {
	f.Add([]byte("one\r\n\x1b[1m世界\b\x1b[K\x1b]0;title\a\x1b[2@\x1b[P\x1b[3b\u0301"), uint8(0))
	f.Fuzz(func(t *testing.T, output []byte, chunk uint8) { checkText(t, output, int(chunk)+1) })
}

func TestAnIdleTerminalIsSmall(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	term := New(120, 40, func([]byte) {})
	term.Write([]byte("\x1b[?2004h$ \x1b[6n"))
	term.Screen()
	term.Close()
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 32<<10 {
		t.Errorf("allocated %d bytes", used)
	}
}

func TestMemoryIsFlat(t *testing.T) {
	for _, unit := range []string{"a line of text\r\n", "no line feed", "\x1b[6n\x1b[c"} {
		term := New(120, 40, func([]byte) {})
		term.Write([]byte("\x1b]0;"))
		flood(term, unit, 4<<20)
		if held := len(term.tail.ring) + len(term.partial); held > ringSize+maxString || len(term.tail.later) > ringSize/checkpointGap {
			t.Errorf("%q: holds %d bytes and %d checkpoints", unit, held, len(term.tail.later))
		}
		term.Close()
	}
}

var workloads = []struct{ name, unit string }{
	{"plain", "the quick brown fox jumps over the lazy dog, and then does it again\r\n"},
	{"yes", "y\r\n"},
	{"colour", "\x1b[1;32m   Compiling\x1b[0m the-quick-brown-fox v1.2.3 (\x1b[4m/src/fox\x1b[0m)\r\n"},
	{"painting", "\x1b[?2026h\x1b[?25l\x1b[12;1H\x1b[K\x1b(B\x1b[m 4711 root  20   0  12.5 make\x1b[24;1H\x1b[?12l\x1b[?25h\x1b[?2026l"},
}

// benchmark times what prepare returns, on a chunk of each workload.
func benchmark(b *testing.B, prepare func(chunk []byte) func()) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			chunk := bytes.Repeat([]byte(w.unit), 4096/len(w.unit))
			step := prepare(chunk)
			b.SetBytes(int64(len(chunk)))
			for b.Loop() {
				step()
			}
		})
	}
}

func BenchmarkWrite(b *testing.B) {
	benchmark(b, func(chunk []byte) func() {
		term := New(120, 40, nil)
		return func() { term.Write(chunk) }
	})
}

func BenchmarkNew(b *testing.B) {
	b.ReportAllocs()
	for b.Loop() {
		New(120, 40, nil).Close()
	}
}
