package modes

import "fmt"

const (
	enterAlternate = "\x1b[?1049h"
	leaveAlternate = "\x1b[?1049l"
)

// Undo returns what takes a terminal on its main screen out of every State. It keeps
// the text and the cursor's position. Preferences are undone only if the terminal
// got a redraw: without an XTSAVE, XTRESTORE would turn the person's own off.
func Undo(redrawn bool) string {
	p := appendReset(nil)
	if redrawn {
		p = appendPreferences(p, 'r')
	}
	return string(p)
}

func appendReset(p []byte) []byte {
	// The alternate screen keeps its keyboard stack for the next program to go there.
	p = append(p, enterAlternate+clearKeyboard+leaveAlternate+"\x1b[0m"...)
	p = Charsets{}.AppendTo(p)

	// Origin mode and margins move the cursor. So may the key sequences, in a
	// terminal that overlooks their prefix.
	p = appendInitialOptions(append(p, "\x1b7"...))
	p = SideMargins.appendInitial(Origin.appendInitial(p))
	p = append(p, clearKeyboard+"\x1b[r\x1b8"...)

	// These follow DECRC, which brings back wrapping and reverse video in some terminals.
	for m := range count {
		if m != Alternate && m != Origin && m != SideMargins && !m.is(preference) {
			p = m.appendInitial(p)
		}
	}
	// Terminals without XTRESTORE return to the person's blinking with shape 0. The
	// last sequence puts a tab stop in every eighth column.
	return append(blink.appendInitial(p), "\x1b>\x1b[0 q\x1b[?5W"...)
}

// appendPreferences uses a sequence for each, as terminals limit the parameters.
func appendPreferences(p []byte, final value) []byte {
	for m := range count {
		if m.is(preference) {
			p = m.appendTo(p, final)
		}
	}
	return p
}

// AppendPrologue begins a redraw. It takes a terminal in any state to its main screen,
// and makes the settings that do not disturb painting. Some, such as the width of
// graphemes, must precede it. first says that the terminal has had no redraw yet.
func (s *State) AppendPrologue(p []byte, first bool) []byte {
	if first {
		p = appendPreferences(p, 's')
	}
	p = appendReset(append(p, leaveAlternate...))
	if !first {
		p = appendPreferences(p, 'r')
	}
	if s.cursorShape != 0 {
		p = fmt.Appendf(p, "\x1b[%d q", s.cursorShape)
	}
	for m := range count {
		if m.is(preference) {
			p = s.appendChanged(p, m)
		}
	}
	if !s.On(Alternate) && s.keyboards[1] != (Keyboard{}) {
		p = append(s.keyboards[1].appendTo(append(p, enterAlternate...)), leaveAlternate...)
	}
	return s.Options.appendTo(s.keyboards[0].appendTo(p))
}

// AppendSaved prepares for saving the cursor of one screen. It moves the cursor.
func (s *State) AppendSaved(p []byte, alternate bool) []byte {
	c := s.saved[0]
	if alternate {
		c = s.saved[1]
	}
	if p = c.charsets.AppendTo(p); c.origin {
		return Origin.appendTo(p, on)
	}
	return Origin.appendTo(p, off)
}

// AppendEpilogue makes the other settings, but for the character sets, once the
// program's screen is shown and painted. It moves the cursor.
func (s *State) AppendEpilogue(p []byte) []byte {
	p = Origin.appendInitial(p)
	if s.On(Alternate) {
		p = s.keyboards[1].appendTo(p)
	}
	for m := range count {
		if m != Alternate && m != Keypad && m != s.encoding && !m.is(preference|neverReplayed) {
			p = s.appendChanged(p, m)
		}
	}
	if s.encoding.is(mouseEncoding) {
		p = s.encoding.appendTo(p, on)
	}
	if s.On(Keypad) {
		p = append(p, "\x1b="...) // more terminals know this than mode 66
	}
	if s.Top != 0 || s.Bottom != 0 {
		p = appendMargins(p, s.Top, s.Bottom, 'r')
	}
	if s.Left != 0 || s.Right != 0 {
		p = appendMargins(p, s.Left, s.Right, 's')
	}
	return p
}

// appendMargins omits an end of 0, which not every terminal takes for the edge.
func appendMargins(p []byte, start, end int, final byte) []byte {
	if end == 0 {
		return fmt.Appendf(p, "\x1b[%d%c", start, final)
	}
	return fmt.Appendf(p, "\x1b[%d;%d%c", start, end, final)
}

func (s *State) appendChanged(p []byte, m Mode) []byte {
	if s.values[m] == initial {
		return p
	}
	return m.appendTo(p, s.values[m])
}

func (m Mode) appendInitial(p []byte) []byte {
	if m.is(initiallyOn) {
		return m.appendTo(p, on)
	}
	return m.appendTo(p, off)
}

func (m Mode) appendTo(p []byte, final value) []byte {
	if m.is(ansi) {
		return fmt.Appendf(p, "\x1b[%d%c", int(table[m].number), final)
	}
	return appendPrivate(p, int(table[m].number), final)
}

func appendPrivate(p []byte, number int, final value) []byte {
	return fmt.Appendf(p, "\x1b[?%d%c", number, final)
}
