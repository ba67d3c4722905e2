// Package terminal keeps the output of a PTY and serves it as lines of text,
// as a screen and as a live stream.
//
// Writing only files the output in a bounded tail. Everything costly is done by
// those who read it, on copies and outside the writer's lock:
//
//	Write -> tail -+-> cleaner -> Read, Summary, Wait
//	               +-> grid ----> Screen, redraws, cursor reports
//	               +------------> Watcher
package terminal

import (
	"bytes"
	"sync"
	"unicode/utf8"

	"opencode-pty-supervisor/internal/terminal/modes"
)

const (
	defaultCols, defaultRows = 120, 40
	maxCols, maxRows         = 1000, 500
)

// A Terminal is the output side of one PTY. It is safe for concurrent use.
type Terminal struct {
	answer func([]byte)

	mu         sync.Mutex
	cols, rows int
	tail       tail
	modes      modes.State // as of the end of the tail
	saved      modes.Saved
	partial    []byte        // a sequence or character whose end has not arrived
	changed    chan struct{} // closed by the next change; nil while nobody waits
	closed     bool
	chores     chores

	worker sync.WaitGroup

	display struct {
		sync.Mutex // taken before mu
		grid       *grid
		pos        int64 // how much of the output the grid has seen
	}
}

// A Mark is a position in the output. The zero Mark is the beginning.
type Mark struct {
	pos  int64
	line int
}

// New returns an empty terminal. Replies to the program's queries go to answer,
// in order and from another goroutine. It may be nil, and must not block.
func New(cols, rows int, answer func([]byte)) *Terminal {
	t := &Terminal{answer: answer}
	t.cols, t.rows = clampSize(cols, rows)
	return t
}

// Write adds output. It never waits for a reader.
func (t *Terminal) Write(p []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed {
		return
	}
	for len(p) > 0 {
		piece := p[:min(len(p), checkpointGap)]
		p = p[len(piece):]
		if len(t.partial) > 0 {
			piece = append(t.partial, piece...)
		}
		t.partial = shorten(t.file(piece))
		t.tail.checkpoint(&t.modes)
	}
	t.keepUp()
	t.notify()
}

// Resize changes the size for the output that follows. Absurd sizes are clamped.
func (t *Terminal) Resize(cols, rows int) {
	cols, rows = clampSize(cols, rows)
	t.display.Lock()
	defer t.display.Unlock()

	t.mu.Lock()
	same, empty := cols == t.cols && rows == t.rows, t.tail.end.pos == 0
	t.mu.Unlock()
	if same {
		return
	}
	if !empty {
		t.catchUp()
	}
	if t.display.grid != nil {
		t.display.grid.resize(cols, rows)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.cols, t.rows = cols, rows
	t.modes.ClearMargins()
}

// Close ends the output. What was written stays readable.
func (t *Terminal) Close() {
	t.mu.Lock()
	t.closed, t.partial = true, nil
	t.notify()
	t.mu.Unlock()
	t.worker.Wait()
}

// Mark returns the current end of the output.
func (t *Terminal) Mark() Mark {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.tail.end
}

// file appends p to the tail, less queries and broken sequences, and returns
// the unfinished end of p. So the tail always ends between two sequences or
// characters, and can be replayed to any terminal without provoking a reply.
func (t *Terminal) file(p []byte) (rest []byte) {
	var s sequence
	mayShiftOut := bytes.IndexByte(p, shiftOut) >= 0
	for at, text := 0, 0; ; { // from text to at, there is only text and SGR
		i := bytes.IndexByte(p[at:], esc)
		if i < 0 {
			followShifts(&t.modes.Charsets, p[text:], mayShiftOut)
			whole := wholeRunes(p)
			t.tail.append(p[:whole])
			return p[whole:]
		}
		at += i
		if n := styleLength(p[at:]); n > 0 {
			at += n
			continue
		}
		followShifts(&t.modes.Charsets, p[text:at], mayShiftOut)
		n := s.scan(p[at:])
		if s.kind == unfinished {
			t.tail.append(p[:at])
			return p[at:]
		}
		if s.kind != broken && !s.isQuery() && !s.savesModes() {
			follow(&t.modes, &s)
			at += n
			text = at
			continue
		}
		t.tail.append(p[:at])
		if s.savesModes() {
			t.spellOut(&s)
		} else if s.kind != broken {
			t.ask(&s)
		}
		p, at, text = p[at+n:], 0, 0
	}
}

// styleLength returns the length of the SGR sequence that p begins with, or 0.
// Most sequences are such, and the writer need not understand them.
func styleLength(p []byte) int {
	if len(p) < 3 || p[1] != '[' {
		return 0
	}
	for i, b := range p[2:min(len(p), maxSequence)] {
		if b < '0' || b > ';' {
			return choose(b == 'm', i+3, 0)
		}
	}
	return 0
}

// shorten copies an unfinished sequence. A control string that is already too
// long to be kept becomes the start of an SOS string, which never is.
func shorten(p []byte) []byte {
	switch {
	case len(p) == 0:
		return nil
	case len(p) <= maxString:
		return bytes.Clone(p)
	case p[len(p)-1] == esc:
		return []byte{esc, 'X', esc}
	}
	return []byte{esc, 'X'}
}

// wholeRunes returns the length of p without an unfinished last character.
func wholeRunes(p []byte) int {
	for i := len(p) - 1; i >= max(0, len(p)-utf8.UTFMax); i-- {
		if utf8.RuneStart(p[i]) && !utf8.FullRune(p[i:]) {
			return i
		}
	}
	return len(p)
}

func (t *Terminal) notify() {
	if t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

func (t *Terminal) nextChange() <-chan struct{} {
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}

func clampSize(cols, rows int) (int, int) {
	if cols <= 0 {
		cols = defaultCols
	}
	if rows <= 0 {
		rows = defaultRows
	}
	return clamp(cols, 2, maxCols), min(rows, maxRows) // a wide character needs two columns
}

func clamp(n, low, high int) int { return max(low, min(n, high)) }

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
