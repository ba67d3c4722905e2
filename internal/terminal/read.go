package terminal

import (
	"bytes"
	"cmp"
	"errors"
	"iter"
	"unicode/utf8"
)

const (
	defaultLimit  = 500
	maxLimit      = 2000
	maxLineLength = 2000
)

// A Query selects lines.
type Query struct {
	Offset     *int   // the number of the first line to consider
	Limit      int    // 500 if 0, or else Tail; never more than 2,000
	Tail       int    // if not 0, only the last so many (matching) lines
	Pattern    string // a regular expression
	IgnoreCase bool
}

// A Line is a line of output as a person would have seen it.
type Line struct {
	Number int    // from 0, and stable as the tail moves
	Text   string // the first 2,000 characters
	Cut    bool   // there were more
}

// A Page is the result of a Query.
type Page struct {
	Lines      []Line
	TotalLines int
	Dropped    int  // lines that are no longer retained
	Next       int  // the offset to continue from; a line that may still grow comes again
	More       bool // Limit held lines back
	Matches    int  // with a pattern, the matching lines from Offset on
}

// Read returns retained lines.
func (t *Terminal) Read(q Query) (Page, error) {
	offset := *cmp.Or(q.Offset, new(0))
	if offset < 0 || q.Limit < 0 || q.Tail < 0 {
		return Page{}, errors.New("offset, limit and tail must not be negative")
	}
	pattern, err := compile(q.Pattern, q.IgnoreCase)
	if err != nil {
		return Page{}, err
	}
	limit := min(cmp.Or(q.Limit, q.Tail, defaultLimit), maxLimit)
	if q.Tail > 0 {
		limit = min(limit, q.Tail)
	}

	e := t.excerpt(offset, choose(pattern == nil && q.Tail > 0, limit, 0))
	page := Page{TotalLines: e.total, Dropped: e.dropped, Next: e.settled}
	for number, text := range e.lines() {
		if !pattern.match(text) {
			continue
		}
		if pattern != nil {
			page.Matches++
		}
		switch {
		case len(page.Lines) < limit:
			page.Lines = append(page.Lines, newLine(number, text))
		case q.Tail > 0:
			page.Lines = append(page.Lines[1:], newLine(number, text))
		case !page.More:
			page.More, page.Next = true, page.Lines[limit-1].Number+1
		}
		if page.More && pattern == nil {
			break
		}
	}
	return page, nil
}

// Summary returns the number of lines, and the last one that is not blank.
func (t *Terminal) Summary() (totalLines int, lastLine string) {
	for _, last := range []int{8, 0} {
		e := t.excerpt(0, last)
		for number, text := range e.lines() {
			if len(bytes.TrimSpace(text)) > 0 {
				lastLine = newLine(number, text).Text
			}
		}
		if totalLines = e.total; lastLine != "" {
			break
		}
	}
	return totalLines, lastLine
}

func newLine(number int, text []byte) Line {
	end := 0
	for n := 0; n < maxLineLength && end < len(text); n++ {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return Line{Number: number, Text: string(text[:end]), Cut: end < len(text)}
}

// An excerpt is a copy of the tail from some line to the end.
type excerpt struct {
	cleaner cleaner
	output  []byte
	start   int // the line that output begins in
	first   int // the first line wanted

	total, dropped int
	settled        int // the number of lines that cannot change any more
}

// excerpt copies the lines from offset on: all, or at least the last so many.
func (t *Terminal) excerpt(offset, last int) *excerpt {
	t.mu.Lock()
	end, closed := t.tail.end, t.closed
	e := &excerpt{cleaner: cleaner{cols: t.cols}, dropped: t.tail.firstLine(), total: end.line, settled: end.line}
	e.first = max(offset, e.dropped, choose(last > 0, end.line-last, 0))
	from := t.tail.beforeLine(min(e.first, end.line))
	e.output, e.start = t.tail.read(nil, from.pos, end.pos), from.line
	t.mu.Unlock()

	// A colour reset or a mode change after the last line feed is not a line.
	if len(e.cleaner.finish(e.output[bytes.LastIndexByte(e.output, '\n')+1:])) > 0 {
		e.total++
	}
	if closed {
		e.settled = e.total
	}
	return e
}

// lines yields numbers and cleaned text, which is valid until the next.
func (e *excerpt) lines() iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		rest := e.output
		for number := e.start; number < e.total; number++ {
			var line []byte
			line, rest, _ = bytes.Cut(rest, []byte{'\n'})
			if number >= e.first && !yield(number, e.cleaner.finish(line)) {
				return
			}
		}
	}
}
