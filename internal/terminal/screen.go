package terminal

import (
	"bytes"

	"opencode-pty-supervisor/internal/terminal/modes"
)

// skipReplay is how much output rebuilds the screen after a flood.
const skipReplay = 256 << 10

// A Screen is what a terminal shows.
type Screen struct {
	Lines                []string // one for each row, without trailing blanks
	Cols, Rows           int
	CursorRow, CursorCol int // from 0
	Alternate            bool
}

// Screen returns what a terminal would show now.
func (t *Terminal) Screen() Screen {
	t.display.Lock()
	defer t.display.Unlock()
	return t.catchUp().screen()
}

func (g *grid) screen() Screen {
	s := Screen{Cols: g.cols, Rows: len(g.rows), CursorRow: g.y, CursorCol: g.x, Alternate: g.On(modes.Alternate)}
	var text []byte
	for _, r := range g.rows {
		text = text[:0]
		for i := range r.cells {
			text = r.cells[i].glyph.appendTo(text)
		}
		s.Lines = append(s.Lines, string(bytes.TrimRight(text, " ")))
	}
	return s
}

// catchUp returns the grid with all output applied. The caller holds the display.
func (t *Terminal) catchUp() *grid { return t.advance(t.settleQuestions()) }

// advance applies the output up to pos. If some of it has left the tail, the
// grid skips ahead with the modes of that place and keeps its old content: a
// scrolling flood replaces that anyway, and one that repaints in place does not.
func (t *Terminal) advance(pos int64) *grid {
	d := &t.display
	t.mu.Lock()
	cols, rows := t.cols, t.rows
	skip := !t.tail.holds(d.pos)
	var start checkpoint
	if skip {
		start = t.tail.before(pos - skipReplay)
		d.pos = start.pos
	}
	pos = max(pos, d.pos)
	output := t.tail.read(nil, d.pos, pos)
	t.mu.Unlock()

	if d.grid == nil {
		d.grid = newGrid(cols, rows)
	}
	if skip {
		d.grid.skipTo(start.modes)
	}
	interpret(d.grid, output)
	d.pos = pos
	return d.grid
}
