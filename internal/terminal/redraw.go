package terminal

import "fmt"

const (
	// neutral undoes whatever would disturb painting. A full reset would also
	// wipe the watcher's scrollback.
	neutral     = "\x1b[?1049l\x1b[?6l\x1b[r\x1b[4l\x1b[?7h"
	clearScreen = "\x1b(B\x1b)B\x0f\x1b[0m\x1b[H\x1b[2J"
)

// redraw returns the output that makes a terminal in any state equal to g.
func (g *grid) redraw() []byte {
	p := []byte(neutral)
	if g.mainRows != nil {
		p = g.paint(p, g.mainRows, g.mainSaved)
		p = append(p, "\x1b[?1049h"...)
	}
	p = g.paint(p, g.rows, g.saved)
	p = append(p, "\x1b7\x1b(B\x0f"...)
	p = g.appendTabStops(p)
	p = g.appendModes(p)

	row, col := g.address()
	if !g.wrapNext {
		return g.appendPen(appendMove(p, row, col))
	}
	// Only writing the last column leaves a wrap pending.
	r := g.rows[g.y]
	x := r.start(g.x)
	p = r.cells[x].style.appendTo(appendMove(p, row, x+1))
	return g.appendPen(r.cells[x].glyph.appendTo(p))
}

// paint draws a screen and leaves the cursor like c.
func (g *grid) paint(p []byte, rows []*row, c cursor) []byte {
	p = append(p, clearScreen...)
	var pen style
	use := func(s style) {
		if s != pen {
			p, pen = s.appendTo(p), s
		}
	}
	for y, r := range rows {
		if len(r.cells) > 0 || r.rest != 0 {
			p = appendMove(p, y+1, 1)
		}
		for i := range r.cells {
			use(r.cells[i].style)
			p = r.cells[i].glyph.appendTo(p)
		}
		if r.rest != 0 && len(r.cells) < g.cols {
			use(style{bg: r.rest})
			p = append(p, "\x1b[K"...)
		}
	}
	return c.appendPen(appendMove(p, c.y+1, c.x+1))
}

func (g *grid) appendTabStops(p []byte) []byte {
	if g.tabFlips == [maxCols]bool{} {
		return p
	}
	p = append(p, "\x1b[3g"...)
	for x := range g.cols {
		if g.isTabStop(x) {
			p = fmt.Appendf(p, "\x1b[%dG\x1bH", x+1)
		}
	}
	return p
}

func (c *cursor) appendPen(p []byte) []byte {
	return fmt.Appendf(c.pen.appendTo(p), "\x1b(%c\x1b)%c%c",
		choose(c.drawing[0], '0', 'B'), choose(c.drawing[1], '0', 'B'), 0x0f-c.charset)
}

func appendMove(p []byte, row, col int) []byte { return fmt.Appendf(p, "\x1b[%d;%dH", row, col) }
