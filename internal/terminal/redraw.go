package terminal

import (
	"fmt"

	"opencode-pty-supervisor/internal/terminal/modes"
)

// redraw returns the output that makes a terminal in any state equal to g. It uses
// no full reset, which would wipe the watcher's scrollback.
func (g *grid) redraw(first bool) []byte {
	p := g.AppendPrologue(nil, first)
	if g.mainRows != nil {
		p = g.AppendSaved(g.paint(p, g.mainRows), false)
		p = append(g.mainSaved.appendTo(p), "\x1b[?1049h"...)
	}
	p = g.AppendSaved(g.paint(p, g.rows), g.mainRows != nil)
	p = append(g.saved.appendTo(p), "\x1b7"...)
	p = modes.Charsets{}.AppendTo(p)
	p = g.appendTabStops(p)
	p = g.AppendEpilogue(p)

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

func (g *grid) paint(p []byte, rows []*row) []byte {
	p = append(modes.Charsets{}.AppendTo(p), "\x1b[0m\x1b[H\x1b[2J"...)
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
	return p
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

func (g *grid) appendPen(p []byte) []byte { return g.Charsets.AppendTo(g.pen.appendTo(p)) }

func (c *cursor) appendTo(p []byte) []byte { return c.pen.appendTo(appendMove(p, c.y+1, c.x+1)) }

func appendMove(p []byte, row, col int) []byte { return fmt.Appendf(p, "\x1b[%d;%dH", row, col) }
