package modes

import "cmp"

// Charsets are the character sets G0 to G3, and which of them is in use.
type Charsets struct {
	finals [4]byte // what designated each, or 0 for ASCII
	InUse  uint8
}

// Designate makes Gn the set that a final byte names.
func (c *Charsets) Designate(n, final byte) {
	if final == 'B' {
		final = 0
	}
	c.finals[n] = final
}

// Drawing reports whether the set in use is DEC's for drawing lines.
func (c *Charsets) Drawing() bool { return c.finals[c.InUse] == '0' }

// AppendTo appends what selects c, whatever came before.
func (c Charsets) AppendTo(p []byte) []byte {
	for n, final := range c.finals {
		p = append(p, '\x1b', '('+byte(n), cmp.Or(final, 'B'))
	}
	return append(p, [...]string{"\x0f", "\x0e", "\x1bn", "\x1bo"}[c.InUse]...)
}
