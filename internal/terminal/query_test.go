package terminal

import (
	"strings"
	"testing"
)

func TestQueriesAreAnsweredOnceAndHiddenFromWatchers(t *testing.T) {
	for query, want := range map[string]string{
		"\x1b[c":            deviceAttributes,
		"\x1b[>c":           "\x1b[>1;10;0c",
		"\x1b[5n":           "\x1b[0n",
		"\x1b[6n":           "\x1b[2;3R",
		"\x1b[?6n":          "\x1b[?2;3R",
		"\x1b[6n\x1b[c":     "\x1b[2;3R" + deviceAttributes,
		"\x1b[?2004$p":      "\x1b[?2004;1$y",
		"\x1b[?1049$p":      "\x1b[?1049;2$y",
		"\x1b[?2026$p":      "\x1b[?2026;0$y",
		"\x1b[?2048$p":      "\x1b[?2048;0$y",
		"\x1b[?4g":          "",
		"\x1b[18t":          "\x1b[8;24;80t",
		"\x1b[>q":           "\x1bP>|opty\x1b\\",
		"\x1b]11;?\a":       "\x1b]11;rgb:0000/0000/0000\x1b\\",
		"\x1b]10;?\x1b\\":   "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
		"\x1bP+q544e\x1b\\": "\x1bP0+r\x1b\\",
		"\x1b[?u":           "",
		"\x1b[21t":          "",
		"\x1b]52;c;?\a":     "",
	} {
		var replies strings.Builder
		term := New(80, 24, func(p []byte) { replies.Write(p) })
		w := term.Watch()
		next(t, w)
		for _, b := range []byte("\x1b[?2004h\nab" + query + "cd") {
			term.Write([]byte{b})
		}
		term.Screen()
		term.Close()
		equal(t, replies.String(), want)
		equal(t, next(t, w), "\x1b[?2004h\nabcd")
	}
}

func TestAQueryFloodIsBounded(t *testing.T) {
	answered := 0
	term := New(80, 24, func(p []byte) { answered += strings.Count(string(p), "R") })
	term.display.Lock() // stalls the worker, which must not stall Write
	flood(term, "x\x1b[6n", 1<<20)
	term.display.Unlock()
	term.Close()
	equal(t, answered, maxQuestions)
}
