package modes

// Saved is the memory of XTSAVE and XTRESTORE. Its methods return what a watcher's
// terminal gets in place of those, which is a plain set or reset where possible.
//
// That terminal may have attached after the save. A redraw cannot fill its memory
// without setting each saved mode for a moment, and some modes send a report when
// set. Its memory also holds the person's preferences, for Undo.
type Saved struct {
	slots [count]choice // a group shares the slot of its first mode, as in xterm
}

type choice struct {
	mode  Mode
	value value
}

// Save carries out XTSAVE for one private mode.
func (v *Saved) Save(s *State, number int) []byte {
	m, found := Lookup(true, number)
	if found {
		now := s.choice(m)
		v.slots[m.slot()] = now
		if !m.is(preference) || now.value != initial {
			return nil
		}
	}
	return appendPrivate(nil, number, 's') // only the terminal knows the value
}

// Restore spells out XTRESTORE for one private mode. It does not change s.
func (v *Saved) Restore(s *State, number int) []byte {
	m, found := Lookup(true, number)
	if !found {
		return appendPrivate(nil, number, 'r')
	}
	now, then := s.choice(m), v.slots[m.slot()]
	switch {
	case now == then:
		return nil
	case m == Alternate && then.value == on: // its three numbers differ in side effects
		return appendPrivate(nil, number, 'h')
	case m == Alternate:
		return appendPrivate(nil, number, 'l')
	case then.value != initial:
		return then.mode.appendTo(nil, then.value)
	case m.is(preference):
		return m.appendTo(nil, 'r')
	}
	return now.mode.appendInitial(nil)
}

// choice returns what the program chose for m or its group, or the zero choice.
func (s *State) choice(m Mode) choice {
	if m.is(mouseEncoding) {
		m = s.encoding
		if !m.is(mouseEncoding) {
			return choice{}
		}
		return choice{m, on}
	}
	for other := range count {
		if (other == m || other.is(m.group())) && s.values[other] != initial {
			return choice{other, s.values[other]}
		}
	}
	return choice{}
}

func (m Mode) slot() Mode {
	for first := range m {
		if first.is(m.group()) {
			return first
		}
	}
	return m
}
