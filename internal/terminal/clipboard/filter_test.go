package clipboard

import (
	"bytes"
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil { // the command line overrides it
		panic(err)
	}
	goleak.VerifyTestMain(m)
}

func strip(input string, chunk int) string {
	var f Filter
	var out []byte
	for p := range slices.Chunk([]byte(input), chunk) {
		out = append(out, f.Strip(p)...)
	}
	return string(out)
}

func expect(t *testing.T, input, want string) {
	t.Helper()
	for chunk := 1; chunk <= len(input); chunk++ {
		if got := strip(input, chunk); got != want {
			t.Fatalf("%q in chunks of %d: got %q, want %q", input, chunk, got, want)
		}
	}
}

func TestRemoved(t *testing.T) {
	for _, sequence := range []string{
		"\x1b]52;c;aGk=\a",
		"\x1b]52;c;aG\r\nk=\x1b\\",
		"\x1b]52;c;?\a",
		"\x1b]52;c;aGk=\x18",
		"\x1b]0052;c;aGk=\a",
		"\x1b]" + strings.Repeat("0", 200) + "52;c;aGk=\a",
		"\x1b]4294967348;c;aGk=\a",
		"\x1b\x00]5\x012\x7f;c;aGk=\a",
		"\u009d52;c;aGk=\u009c",
		"\x1b]5522;type=write\x1b\\",
		"\x1b]1337;Copy=:aGk=\a",
		"\x1b]1337;CopyToClipboard=\a",
		"\x1b]50;CopyToClipboard=\a",
		"\x1bPtmux;\x1b\x1b]52;c;aGk=\x1b\x1b\\\x1b\\",
		"\x1bP\x1b]52;c;aG\x1b\\\x1bPk=\a\x1b\\",
	} {
		expect(t, "a"+sequence+"b", "ab")
	}
}

func TestUnchanged(t *testing.T) {
	for _, input := range []string{
		"plain £ ✝ \xff\xc2 text", "\x1b[31mred\x1b[m", "\x1b\x1b[A", "\x1b]0;52;title\a", "\x1b]8;;http://x\x1b\\",
		"\x1b]104\x1b\\", "\x1b]112\a", "\x1b]520;x\a", "\x1b]1337;CurrentDir=/\a", "\x1bP0;1q#0~\x1b\\", "\x1bP$qm\x1b\\",
	} {
		expect(t, input, input)
	}
}

func TestAnEscapeEndsTheRemovedString(t *testing.T) {
	expect(t, "\x1b]52;c;aGk=\x1b[mtext", "\x1b[mtext")
}

func TestRemovalJoinsNothing(t *testing.T) {
	expect(t, "\x1b\x1b]52;c;\a]52;c;aGk=\a", "\x1b\x18]52;c;aGk=\a")
	expect(t, "\xc2\x1b]52;c;\a\x9d52;c;aGk=\a", "\xc2\x18\x9d52;c;aGk=\a")
}

func TestOrdinaryOutputIsNotCopied(t *testing.T) {
	var f Filter
	p := []byte("\x1b[1mbold\x1b[m ±\r\n")
	if allocs := testing.AllocsPerRun(10, func() { f.Strip(p) }); allocs != 0 || &f.Strip(p)[0] != &p[0] {
		t.Errorf("copied, with %v allocations", allocs)
	}
}

var (
	// Terminals skip most control characters inside an introducer.
	skipped   = regexp.MustCompile("(\x1b|[]P0-9;])[\x00-\x06\x08-\x17\x19\x1c-\x1f\x7f]+")
	forbidden = regexp.MustCompile("(\x1b\\]|\u009d)0*(52;|5522;|1337;Copy)|(\x1bP|\u0090)(tmux;|\x1b)")
)

func check(t rapid.TB, input string, chunk int) {
	got := strip(input, chunk)
	if whole := strip(input, len(input)+1); got != whole {
		t.Fatalf("%q in chunks, but %q whole", got, whole)
	}
	if forbidden.MatchString(skipped.ReplaceAllString(got, "$1")) {
		t.Fatalf("let through %q", got)
	}
}

func TestNothingGetsThrough(t *testing.T) {
	pieces := rapid.SampledFrom([]string{
		"\x1b", "\x1b]", "]", "P", "\xc2", "\x9d", "\x9c", "5", "2", "52;", "0", "104", "1337;", "Co", "py", "tmux;", "q", "\a", "\\", "\x00", "\x18",
	})
	rapid.Check(t, func(t *rapid.T) {
		check(t, strings.Join(rapid.SliceOfN(pieces, 100, 1000).Draw(t, "pieces"), ""), rapid.IntRange(1, 9).Draw(t, "chunk"))
	})
}

func FuzzFilter(f *testing.F) {
	f.Add("a\x1b\x1b]52;c;\a]52;\u009d1337;Copy\x1bPtmux;\x1b\\", uint8(0))
	f.Fuzz(func(t *testing.T, input string, chunk uint8) { check(t, input, int(chunk)+1) })
}

func BenchmarkStrip(b *testing.B) {
	var f Filter
	p := bytes.Repeat([]byte("\x1b[1;32m   Compiling\x1b[0m the-quick-brown-fox v1.2.3\r\n"), 500)
	b.SetBytes(int64(len(p)))
	for b.Loop() {
		f.Strip(p)
	}
}
