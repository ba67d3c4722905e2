package terminal

import (
	"fmt"
	"strings"
	"testing"
)

func TestCleanText(t *testing.T) {
	for name, c := range map[string]struct{ output, want string }{
		"lines":              {"one\r\ntwo\r\n", "one|two"},
		"blank line":         {"one\r\n\r\ntwo", "one||two"},
		"prompt":             {"one\r\n>>> ", "one|>>> "},
		"trailing reset":     {"one\r\n\x1b[0m", "one"},
		"colour":             {"\x1b[1;31mred\x1b[m", "red"},
		"overwrite":          {"12345\rab\r\n", "ab345"},
		"progress":           {"10% done\r100%    \r\n", "100%"},
		"rub out":            {"abc\b \b", "ab"},
		"overstrike":         {"b\bb_\bx", "bx"},
		"erase to end":       {"hello\r\x1b[Kbye", "bye"},
		"erase start":        {"hello\x1b[3G\x1b[1K", "   lo"},
		"erase all":          {"hello\x1b[2K\x1b[Gx", "x"},
		"columns":            {"a\x1b[3Cb\x1b[2Gc", "ac  b"},
		"line editing":       {"ac\b\x1b[@b\x1b[G\x1b[P", "bc"},
		"repeat":             {"-\x1b[3b", "----"},
		"tab":                {"\x1b[ma\tb", "a\tb"},
		"wide":               {"世界\b\b人", "世人"},
		"half of wide":       {"世界\rx", "x 界"},
		"combining":          {"e\u0301x\by", "e\u0301y"},
		"invalid UTF-8":      {"a\xffb", "a\ufffdb"},
		"unfinished UTF-8":   {"a\xe4\xb8", "a"},
		"title":              {"\x1b]0;✜ Ü\atext", "text"},
		"link":               {"\x1b]8;;http://x\x1b\\text\x1b]8;;\x1b\\", "text"},
		"unterminated title": {"a\x1b]0;lost\r\nb", "a|b"},
		"huge string":        {"a\x1bP" + strings.Repeat("x", 100_000) + "\x1b\\b", "ab"},
		"other rows":         {"\x1b[Htop\x1b[9;1H\x1b[Kbottom", "top bottom"},
		"spinner":            {"wait \x1b[s-\x1b[u/\x1b[uok", "wait ok"},
		"status bar":         {"a\x1b7\x1b[24H10%\x1b8b", "ab"},
		"readline wrap":      {strings.Repeat("x", 20) + " \ryz", strings.Repeat("x", 20) + "yz"},
	} {
		t.Run(name, func(t *testing.T) {
			equal(t, strings.Join(texts(read(t, written(20, 5, c.output), Query{})), "|"), c.want)
			checkText(t, []byte(c.output), 1+len(c.output)/100)
		})
	}
}

func TestPaging(t *testing.T) {
	term := written(80, 24, "a0\r\nB1\r\na2\r\nb3\r\na4")
	for _, c := range []struct {
		query Query
		want  string
	}{
		{Query{}, "[a0 B1 a2 b3 a4] next 4 more false matches 0"},
		{Query{Offset: new(1), Limit: 2}, "[B1 a2] next 3 more true matches 0"},
		{Query{Offset: new(9)}, "[] next 4 more false matches 0"},
		{Query{Tail: 2}, "[b3 a4] next 4 more false matches 0"},
		{Query{Tail: 3, Offset: new(4)}, "[a4] next 4 more false matches 0"},
		{Query{Pattern: "^a", Limit: 1, Offset: new(1)}, "[a2] next 3 more true matches 2"},
		{Query{Pattern: "^a", Tail: 2}, "[a2 a4] next 4 more false matches 3"},
		{Query{Pattern: "b"}, "[b3] next 4 more false matches 1"},
		{Query{Pattern: "b", IgnoreCase: true}, "[B1 b3] next 4 more false matches 2"},
	} {
		page := read(t, term, c.query)
		equal(t, fmt.Sprint(texts(page), " next ", page.Next, " more ", page.More, " matches ", page.Matches), c.want)
		equal(t, page.TotalLines, 5)
	}
	term.Close()
	equal(t, read(t, term, Query{}).Next, 5)
}

func TestBadQueries(t *testing.T) {
	for _, q := range []Query{
		{Offset: new(-1)}, {Limit: -1}, {Tail: -1}, {Pattern: "("},
		{Pattern: strings.Repeat("x", 501)}, {Pattern: strings.Repeat(".{1000}", 9)},
	} {
		if _, err := New(80, 24, nil).Read(q); err == nil {
			t.Errorf("%+v was accepted", q)
		}
	}
}

func TestLineNumbersSurviveTheTailMoving(t *testing.T) {
	const lines, length = 100_000, 25
	term := New(80, 24, nil)
	defer term.Close()
	for n := range lines {
		term.Write(fmt.Appendf(nil, "\x1b[31m世界 %08d\x1b[m\r\n", n))
	}
	page := read(t, term, Query{})
	equal(t, []int{page.TotalLines, page.Dropped, len(page.Lines)}, []int{lines, lines - retained/length, 500})
	for next := page.Dropped; next < lines; {
		for _, line := range read(t, term, Query{Offset: &next, Limit: 9999}).Lines {
			equal(t, line, Line{Number: next, Text: fmt.Sprintf("世界 %08d", next)})
			next++
		}
	}
	equal(t, len(read(t, term, Query{Tail: 9999}).Lines), 2000)
}

func TestALineLongerThanTheTail(t *testing.T) {
	term := New(80, 24, nil)
	defer term.Close()
	flood(term, "\x1b[32m世", 2<<20)
	equal(t, read(t, term, Query{}).Lines, []Line{{Text: strings.Repeat("世", 2000), Cut: true}})
}

func TestSummary(t *testing.T) {
	for output, want := range map[string]string{
		"":                                 "0 ",
		"a\r\n\x1b[1mb\r\n":                "2 b",
		"a" + strings.Repeat(" \r\n", 100): "100 a ",
	} {
		total, last := written(80, 24, output).Summary()
		equal(t, fmt.Sprint(total, " ", last), want)
	}
}
