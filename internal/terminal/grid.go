package terminal

import (
	"slices"

	"opencode-pty-supervisor/internal/terminal/modes"
)

// A grid emulates the screen of an xterm, as far as xterm-256color describes it.
// No sequence costs it more than a pass over one row or over the list of rows.
type grid struct {
	modes.State
	cursor
	cols     int
	rows     []*row
	saved    cursor
	last     rune // what REP repeats
	tabFlips [maxCols]bool

	// The main screen, while the alternate one is shown.
	mainRows  []*row
	mainSaved cursor
}

type cursor struct {
	x, y     int
	wrapNext bool // the last column was just written
	pen      style
}

// lineDrawing is the DEC special graphics set, from '_' to '~'.
var lineDrawing = []rune(" ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")

func newGrid(cols, rows int) *grid { return &grid{cols: cols, rows: newRows(rows)} }

func (g *grid) print(r rune, width int) {
	if width == 0 {
		g.combine(r)
		return
	}
	if g.Charsets.Drawing() && r >= '_' && r <= '~' {
		r = lineDrawing[r-'_']
	}
	if g.wrapNext || g.x+width > g.cols {
		if !g.On(modes.Wrap) {
			g.x = g.cols - width
		} else {
			g.x = 0
			g.lineFeed()
		}
	}
	if g.On(modes.Insert) {
		g.rows[g.y].insert(g.x, width, g.cols, g.pen.bg)
	}
	g.rows[g.y].put(g.x, cell{glyph{r}, g.pen}, width)
	g.last = r
	g.wrapNext = g.x+width == g.cols
	g.x = min(g.x+width, g.cols-1)
}

func (g *grid) combine(mark rune) {
	if x := choose(g.wrapNext, g.x, g.x-1); x >= 0 {
		r := g.rows[g.y]
		x = r.start(x)
		r.cells[x].glyph.combine(mark)
	}
}

func (g *grid) control(b byte) {
	switch b {
	case '\b':
		g.moveTo(g.x-1, g.y)
	case '\t':
		g.tab(1, +1)
	case '\n', '\v', '\f':
		if g.On(modes.Newline) {
			g.x = 0
		}
		g.lineFeed()
	case '\r':
		g.moveTo(0, g.y)
	case shiftOut, shiftIn:
		g.Charsets.InUse = shiftIn - b
	}
}

// region returns the first and last row that scroll.
func (g *grid) region() (top, bottom int) {
	top, bottom = max(g.Top, 1)-1, len(g.rows)-1
	if g.Bottom != 0 {
		bottom = min(bottom, g.Bottom-1)
	}
	if top >= bottom {
		return 0, len(g.rows) - 1
	}
	return top, bottom
}

// origin returns the first and last row that the program can address.
func (g *grid) origin() (top, bottom int) {
	if g.On(modes.Origin) {
		return g.region()
	}
	return 0, len(g.rows) - 1
}

// address returns the cursor's position as the program would write it.
func (g *grid) address() (row, col int) {
	top, _ := g.origin()
	return max(g.y-top, 0) + 1, g.x + 1
}

func (g *grid) moveToAddress(row, col int) {
	top, _ := g.origin()
	g.moveTo(col-1, top+row-1)
}

func (g *grid) moveTo(x, y int) {
	top, bottom := g.origin()
	g.x, g.y, g.wrapNext = clamp(x, 0, g.cols-1), clamp(y, top, bottom), false
}

// moveDown stops at a margin, unless the cursor is already past it.
func (g *grid) moveDown(x, n int) {
	top, bottom := g.region()
	g.moveTo(x, clamp(g.y+n, choose(g.y >= top, top, 0), choose(g.y <= bottom, bottom, maxRows)))
}

func (g *grid) lineFeed() {
	if top, bottom := g.region(); g.y == bottom {
		g.scroll(top, 1)
	}
	g.moveDown(g.x, 1)
}

func (g *grid) reverseLineFeed() {
	if top, _ := g.region(); g.y == top {
		g.scroll(top, -1)
	}
	g.moveDown(g.x, -1)
}

// scroll moves the rows between from and the bottom margin up by n, or down by -n.
func (g *grid) scroll(from, n int) {
	_, bottom := g.region()
	rows := g.rows[from : bottom+1]
	if n = clamp(n, -len(rows), len(rows)); n > 0 {
		clearRows(rows[:n], g.pen.bg)
	} else {
		n += len(rows)
		clearRows(rows[n:], g.pen.bg)
	}
	if n == 1 { // every line of scrolling output comes here
		first := rows[0]
		copy(rows, rows[1:])
		rows[len(rows)-1] = first
		return
	}
	slices.Reverse(rows[:n])
	slices.Reverse(rows[n:])
	slices.Reverse(rows)
}

func (g *grid) isTabStop(x int) bool { return (x%8 == 0) != g.tabFlips[x] }

func (g *grid) setTabStop(x int, on bool) { g.tabFlips[x] = (x%8 == 0) != on }

func (g *grid) tab(n, direction int) {
	for x := g.x + direction; n > 0 && x >= 0 && x < g.cols; x += direction {
		g.x, g.wrapNext = x, false
		if g.isTabStop(x) {
			n--
		}
	}
}

func (g *grid) restoreCursor() {
	g.cursor = g.saved
	g.moveTo(g.x, g.y)
}

// switchScreen shows the screen that the modes call for.
func (g *grid) switchScreen() {
	switch shown := g.mainRows != nil; {
	case g.On(modes.Alternate) && !shown:
		g.mainRows, g.mainSaved = g.rows, g.saved
		g.rows, g.saved = newRows(len(g.rows)), cursor{}
	case !g.On(modes.Alternate) && shown:
		g.rows, g.saved, g.mainRows = g.mainRows, g.mainSaved, nil
	}
}

func (g *grid) skipTo(m modes.State) {
	g.State, g.cursor = m, cursor{x: g.x, y: g.y}
	g.switchScreen()
}

// resize does not reflow. Like xterm, it keeps the cursor's row on the screen.
func (g *grid) resize(cols, rows int) {
	g.cols = cols
	g.ClearMargins()
	g.rows = fit(g.rows, cols, rows, &g.cursor)
	if g.mainRows != nil {
		g.mainRows = fit(g.mainRows, cols, rows, &g.mainSaved)
	}
}

func fit(rows []*row, width, height int, c *cursor) []*row {
	lost := max(0, min(c.y+1, len(rows))-height)
	c.x, c.y, c.wrapNext = min(c.x, width-1), c.y-lost, false
	fitted := newRows(height)
	copy(fitted, rows[lost:])
	for _, r := range fitted {
		r.truncate(width)
	}
	return fitted
}
