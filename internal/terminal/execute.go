package terminal

import "opencode-pty-supervisor/internal/terminal/modes"

func (g *grid) execute(s *sequence) {
	follow(&g.State, s)
	switch {
	case s.kind == escape:
		g.escape(s)
	case s.plain():
		g.move(s)
		g.edit(s)
	case s.prefix == '?' && s.intermediate == 0 && (s.final == 'h' || s.final == 'l'):
		g.modesChanged(s)
	case s.prefix == '?' && (s.final == 'J' || s.final == 'K'): // no cell is ever protected
		g.edit(s)
	case s.prefix == '?' && s.final == 'W' && s.param(0) == 5: // DECST8C
		clear(g.tabFlips[:])
	case s.intermediate == '!' && s.final == 'p':
		g.cursor, g.saved = cursor{x: g.x, y: g.y}, cursor{}
	}
}

func (g *grid) escape(s *sequence) {
	if s.intermediate != 0 {
		return
	}
	switch s.final {
	case '7': // DECSC
		g.saved = g.cursor
	case '8': // DECRC
		g.restoreCursor()
	case 'D': // IND
		g.lineFeed()
	case 'E': // NEL
		g.x = 0
		g.lineFeed()
	case 'H': // HTS
		g.setTabStop(g.x, true)
	case 'M': // RI
		g.reverseLineFeed()
	case 'c': // RIS
		clearRows(g.rows, 0)
		*g = grid{cols: g.cols, rows: g.rows}
	}
}

// move carries out the control sequences that concern the cursor.
func (g *grid) move(s *sequence) {
	switch n := s.count(0); s.final {
	case 'A': // CUU
		g.moveDown(g.x, -n)
	case 'B', 'e': // CUD, VPR
		g.moveDown(g.x, n)
	case 'C', 'a': // CUF, HPR
		g.moveTo(g.x+n, g.y)
	case 'D': // CUB
		g.moveTo(g.x-n, g.y)
	case 'E': // CNL
		g.moveDown(0, n)
	case 'F': // CPL
		g.moveDown(0, -n)
	case 'G', '`': // CHA, HPA
		g.moveTo(n-1, g.y)
	case 'H', 'f': // CUP, HVP
		g.moveToAddress(n, s.count(1))
	case 'I': // CHT
		g.tab(n, +1)
	case 'Z': // CBT
		g.tab(n, -1)
	case 'd': // VPA
		g.moveToAddress(n, g.x+1)
	case 'g': // TBC
		g.clearTabStops(s.param(0))
	case 'm': // SGR
		g.pen.apply(s.body)
	case 'r': // DECSTBM
		g.moveToAddress(1, 1)
	case 's':
		if g.On(modes.SideMargins) { // DECSLRM; the grid itself has no side margins
			g.moveToAddress(1, 1)
		} else { // SCOSC
			g.saved = g.cursor
		}
	case 'u': // SCORC
		g.restoreCursor()
	}
}

// edit carries out the control sequences that change the content.
func (g *grid) edit(s *sequence) {
	n, r := s.count(0), g.rows[g.y]
	columns := min(n, g.cols-g.x)
	top, bottom := g.region()
	switch s.final {
	case '@': // ICH
		r.insert(g.x, columns, g.cols, g.pen.bg)
	case 'P': // DCH
		r.remove(g.x, columns, g.cols, g.pen.bg)
	case 'X': // ECH
		r.erase(g.x, g.x+columns, g.pen.bg)
	case 'J': // ED
		g.eraseScreen(s.param(0))
	case 'K': // EL
		g.eraseLine(s.param(0))
	case 'L', 'M': // IL, DL
		if g.y >= top && g.y <= bottom {
			g.scroll(g.y, choose(s.final == 'M', n, -n))
			g.moveTo(0, g.y)
		}
	case 'S', 'T': // SU, SD
		g.scroll(top, choose(s.final == 'S', n, -n))
	case 'b': // REP; curses never repeats for more than a row
		for i := 0; g.last != 0 && i < min(n, g.cols); i++ {
			g.print(g.last, widths.RuneWidth(g.last))
		}
	}
}

func (g *grid) eraseLine(part int) {
	switch r := g.rows[g.y]; part {
	case 0:
		// With a wrap pending the cursor counts as past the last column, as in tmux.
		r.eraseFrom(choose(g.wrapNext, g.cols, g.x), g.pen.bg)
	case 1:
		r.erase(0, g.x+1, g.pen.bg)
	case 2:
		r.eraseFrom(0, g.pen.bg)
	}
}

func (g *grid) eraseScreen(part int) {
	g.eraseLine(part)
	if part == 0 || part == 2 {
		clearRows(g.rows[g.y+1:], g.pen.bg)
	}
	if part == 1 || part == 2 {
		clearRows(g.rows[:g.y], g.pen.bg)
	}
}

func (g *grid) clearTabStops(which int) {
	switch which {
	case 0:
		g.setTabStop(g.x, false)
	case 3:
		for x := range g.tabFlips {
			g.setTabStop(x, false)
		}
	}
}

// modesChanged does what a change of DEC modes entails besides the change itself.
func (g *grid) modesChanged(s *sequence) {
	set := s.final == 'h'
	for n := range s.params() {
		withCursor := n == 1048 || n == 1049
		if withCursor && set {
			g.saved = g.cursor
		}
		if n == 47 || n == 1047 || n == 1049 {
			g.switchScreen()
		}
		if withCursor && !set {
			g.restoreCursor()
		}
		if n == 6 {
			g.moveToAddress(1, 1)
		}
	}
}
