package modes

// A value is the final byte of the sequence that brings it about.
type value byte

const (
	initial value = 0
	on      value = 'h'
	off     value = 'l'
)

// State is what a program has asked of its terminal. The zero State is that after a
// hard reset. It has a fixed size and no pointers, so assignment takes a snapshot.
type State struct {
	values [count]value
	// encoding is the mouse encoding set last. Earlier ones stay on, since a terminal
	// that lacks the last one uses those.
	encoding    Mode
	cursorShape uint8
	keyboards   [2]Keyboard // of the main and the alternate screen
	saved       [2]cursorState

	Options  Options
	Charsets Charsets
	// The margins count from 1, and 0 is the screen's edge.
	Top, Bottom, Left, Right int
}

// A cursorState is the part of the State that is saved with the cursor.
type cursorState struct {
	charsets Charsets
	origin   bool
}

// On reports whether m is set. A preference that the program left alone is not.
func (s *State) On(m Mode) bool {
	return s.values[m] == on || s.values[m] == initial && m.is(initiallyOn)
}

// Set sets or resets m.
func (s *State) Set(m Mode, set bool) {
	switch {
	case m.is(mouseEncoding) && set:
		s.encoding = m
	case m.is(mouseEncoding) && m != s.encoding:
	case m.is(groups):
		s.forgetAll(m.group())
	case m == SideMargins && !set:
		s.Left, s.Right = 0, 0
	case m == Alternate && set && !s.On(m):
		s.saved[1] = cursorState{}
	}
	switch {
	case set == m.is(initiallyOn) && !m.is(preference):
		s.values[m] = initial
	case set:
		s.values[m] = on
	default:
		s.values[m] = off
	}
}

// Forget gives a preference back to the person.
func (s *State) Forget(m Mode) {
	if m.is(preference) {
		s.values[m] = initial
		s.forgetAll(m.group())
	}
}

func (s *State) forgetAll(t trait) {
	for m := range count {
		if m.is(t) {
			s.values[m] = initial
		}
	}
	if t == mouseEncoding {
		s.encoding = 0
	}
}

// SetCursorShape carries out DECSCUSR, which also decides whether the cursor blinks.
func (s *State) SetCursorShape(shape int) {
	if shape <= 7 {
		s.cursorShape, s.values[blink] = uint8(shape), initial
	}
}

// ClearMargins moves the margins to the screen's edges.
func (s *State) ClearMargins() { s.Top, s.Bottom, s.Left, s.Right = 0, 0, 0, 0 }

// SoftReset carries out DECSTR.
func (s *State) SoftReset() {
	s.forgetAll(soft)
	s.ClearMargins()
	s.cursorShape, s.Charsets, s.saved[s.screen()] = 0, Charsets{}, cursorState{}
	s.keyboards, s.Options = [2]Keyboard{}, Options{shift: s.Options.shift}
}

// SaveCursor does the State's part of DECSC.
func (s *State) SaveCursor() { s.saved[s.screen()] = cursorState{s.Charsets, s.On(Origin)} }

// RestoreCursor does the State's part of DECRC.
func (s *State) RestoreCursor() {
	c := s.saved[s.screen()]
	s.Charsets = c.charsets
	s.Set(Origin, c.origin)
}

// Keyboard returns the stack of the screen that is shown.
func (s *State) Keyboard() *Keyboard { return &s.keyboards[s.screen()] }

func (s *State) screen() int {
	if s.On(Alternate) {
		return 1
	}
	return 0
}
