package terminal

import (
	"bytes"

	"opencode-pty-supervisor/internal/terminal/modes"
)

const (
	shiftOut = 0x0e
	shiftIn  = 0x0f
)

// follow records what s does to the modes. The writer calls it for all output, also
// for that which the grid skips.
func follow(m *modes.State, s *sequence) {
	switch {
	case s.kind == escape:
		followEscape(m, s)
	case s.kind != csi:
	case s.intermediate == ' ' && s.final == 'q' && s.prefix == 0:
		m.SetCursorShape(s.param(0))
	case s.intermediate == '!' && s.final == 'p':
		m.SoftReset()
	case s.intermediate != 0:
	case s.prefix == 0:
		followPlain(m, s)
	case s.prefix == '?':
		followPrivate(m, s)
	case s.final == 'u':
		followKeyboard(m.Keyboard(), s)
	case s.prefix == '>':
		followOptions(&m.Options, s)
	}
}

func followEscape(m *modes.State, s *sequence) {
	if s.intermediate >= '(' && s.intermediate <= '+' {
		m.Charsets.Designate(s.intermediate-'(', s.final)
	}
	if s.intermediate != 0 {
		return
	}
	switch s.final {
	case '7': // DECSC
		m.SaveCursor()
	case '8': // DECRC
		m.RestoreCursor()
	case '=', '>': // DECKPAM, DECKPNM
		m.Set(modes.Keypad, s.final == '=')
	case 'c': // RIS
		*m = modes.State{}
	case 'n', 'o': // LS2, LS3
		m.Charsets.InUse = 2 + s.final - 'n'
	}
}

func followPlain(m *modes.State, s *sequence) {
	switch s.final {
	case 'h', 'l': // SM, RM
		for n := range s.params() {
			if mode, found := modes.Lookup(false, n); found {
				m.Set(mode, s.final == 'h')
			}
		}
	case 'r': // DECSTBM
		setMargins(&m.Top, &m.Bottom, s)
	case 's':
		if m.On(modes.SideMargins) { // DECSLRM
			setMargins(&m.Left, &m.Right, s)
		} else { // SCOSC
			m.SaveCursor()
		}
	case 'u': // SCORC
		m.RestoreCursor()
	}
}

func setMargins(start, end *int, s *sequence) {
	if first, last := s.param(0), s.param(1); last == 0 || max(first, 1) < last {
		*start, *end = first, last
	}
}

func followPrivate(m *modes.State, s *sequence) {
	if s.final != 'h' && s.final != 'l' && s.final != 'r' {
		return
	}
	for n := range s.params() {
		withCursor := n == 1048 || n == 1049
		if withCursor && s.final == 'h' {
			m.SaveCursor()
		}
		if mode, found := modes.Lookup(true, n); found && s.final == 'r' {
			m.Forget(mode) // spellOut leaves no other XTRESTORE of a known mode
		} else if found {
			m.Set(mode, s.final == 'h')
		}
		if withCursor && s.final == 'l' {
			m.RestoreCursor()
		}
	}
}

func followKeyboard(k *modes.Keyboard, s *sequence) {
	switch s.prefix {
	case '>':
		k.Push(s.param(0))
	case '<':
		k.Pop(s.count(0))
	case '=':
		k.Set(s.param(0), s.count(1))
	}
}

func followOptions(o *modes.Options, s *sequence) {
	level := modes.Initial
	if _, second, _ := bytes.Cut(s.body, []byte{';'}); len(second) > 0 {
		level = number(second)
	}
	switch bare := len(s.body) == 0; {
	case s.final == 'm' && bare:
		o.ResetModify()
	case s.final == 'm':
		o.Modify(s.param(0), level)
	case s.final == 'n': // without a parameter, it means the function keys
		o.Modify(choose(bare, 2, s.param(0)), modes.Disabled)
	case s.final == 'f' && bare:
		o.ResetFormat()
	case s.final == 'f':
		o.Format(s.param(0), level)
	case s.final == 's' && s.param(0) <= 1:
		o.CaptureShift(s.param(0) == 1)
	}
}

// followShifts records the last SO or SI in text. Few programs send either, so the
// caller searches each piece of output for SO once, and passes the result.
func followShifts(c *modes.Charsets, text []byte, mayShiftOut bool) {
	if mayShiftOut || c.InUse != 0 {
		followLastShift(c, text)
	}
}

func followLastShift(c *modes.Charsets, text []byte) {
	// Searching forwards is much faster, and mostly finds nothing.
	if bytes.IndexByte(text, shiftOut) < 0 && bytes.IndexByte(text, shiftIn) < 0 {
		return
	}
	for i := len(text) - 1; ; i-- {
		if text[i] == shiftOut || text[i] == shiftIn {
			c.InUse = shiftIn - text[i]
			return
		}
	}
}

// savesModes reports whether s is XTSAVE or XTRESTORE.
func (s *sequence) savesModes() bool {
	return s.prefix == '?' && s.intermediate == 0 && (s.final == 's' || s.final == 'r')
}

// spellOut files the sequences that stand in for an XTSAVE or XTRESTORE.
func (t *Terminal) spellOut(s *sequence) {
	for n := range s.params() {
		var p []byte
		switch {
		case n == 0:
		case s.final == 's':
			p = t.saved.Save(&t.modes, n)
		default:
			p = t.saved.Restore(&t.modes, n)
		}
		if len(p) > 0 {
			var substitute sequence
			substitute.scan(p)
			follow(&t.modes, &substitute)
			t.tail.append(p)
		}
	}
}
