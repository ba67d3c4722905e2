package terminal

import "fmt"

// A modeSet has a bit for each mode that differs from its state after a reset.
type modeSet uint32

const (
	cursorKeys modeSet = 1 << iota
	reverseVideo
	originMode
	noWrap
	hiddenCursor
	keypad
	mouseX10
	mouseClicks
	mouseDrags
	mouseMotion
	focusEvents
	mouseUTF8
	mouseSGR
	mouseURXVT
	bracketedPaste
	insertMode
	alternate

	mouseTracking = mouseX10 | mouseClicks | mouseDrags | mouseMotion
)

// privateModes are the DEC modes that are tracked, reported and restored.
var privateModes = []struct {
	number   int
	bit      modeSet
	inverted bool
}{
	{1, cursorKeys, false},
	{5, reverseVideo, false},
	{6, originMode, false},
	{7, noWrap, true},
	{9, mouseX10, false},
	{25, hiddenCursor, true},
	{47, alternate, false},
	{66, keypad, false},
	{1000, mouseClicks, false},
	{1002, mouseDrags, false},
	{1003, mouseMotion, false},
	{1004, focusEvents, false},
	{1005, mouseUTF8, false},
	{1006, mouseSGR, false},
	{1015, mouseURXVT, false},
	{1047, alternate, false},
	{1049, alternate, false},
	{2004, bracketedPaste, false},
}

// modes is what a program sets once and then relies on. It is followed through
// all output, also that which the grid skips.
type modes struct {
	flags       modeSet
	top, bottom int // the scroll region's rows, from 1; 0 is the screen's edge
	cursorShape int
}

func (m *modes) has(f modeSet) bool { return m.flags&f != 0 }

func (m *modes) set(f modeSet, on bool) {
	if f&mouseTracking != 0 {
		m.flags &^= mouseTracking // these replace each other
	}
	if m.flags &^= f; on {
		m.flags |= f
	}
}

func (m *modes) follow(s *sequence) {
	switch {
	case s.kind == escape && s.intermediate == 0:
		switch s.final {
		case '=', '>':
			m.set(keypad, s.final == '=')
		case 'c':
			*m = modes{}
		}
	case s.kind != csi:
	case s.intermediate == 0 && (s.final == 'h' || s.final == 'l'):
		for n := range s.params() {
			f, inverted := lookupMode(s.prefix, n)
			m.set(f, (s.final == 'h') != inverted)
		}
	case s.plain() && s.final == 'r':
		if top, bottom := s.param(0), s.param(1); bottom == 0 || max(top, 1) < bottom {
			m.top, m.bottom = top, bottom
		}
	case s.intermediate == ' ' && s.final == 'q':
		m.cursorShape = s.param(0)
	case s.intermediate == '!' && s.final == 'p':
		m.flags &^= cursorKeys | originMode | noWrap | hiddenCursor | keypad | insertMode
		m.top, m.bottom = 0, 0
	}
}

// lookupMode returns the empty set for a mode that is not tracked.
func lookupMode(prefix byte, number int) (f modeSet, inverted bool) {
	if prefix == 0 && number == 4 {
		return insertMode, false
	}
	for _, mode := range privateModes {
		if prefix == '?' && mode.number == number {
			return mode.bit, mode.inverted
		}
	}
	return 0, false
}

// appendModes appends what puts a terminal in any state into these modes, but for
// the choice of screen. It moves the cursor.
func (m *modes) appendModes(p []byte) []byte {
	// Resets come first, as resetting one mouse mode ends the others too.
	for _, final := range "lh" {
		for _, mode := range privateModes {
			on := m.has(mode.bit) != mode.inverted
			if on == (final == 'h') && mode.bit&(alternate|keypad) == 0 {
				p = fmt.Appendf(p, "\x1b[?%d%c", mode.number, final)
			}
		}
	}
	p = append(p, choose(m.has(keypad), "\x1b=", "\x1b>")...)
	p = append(p, choose(m.has(insertMode), "\x1b[4h", "\x1b[4l")...)
	if m.top != 0 || m.bottom != 0 {
		p = fmt.Appendf(p, "\x1b[%d;%dr", m.top, m.bottom)
	}
	return fmt.Appendf(p, "\x1b[%d q", m.cursorShape)
}

func choose[T any](first bool, a, b T) T {
	if first {
		return a
	}
	return b
}
