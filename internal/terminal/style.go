package terminal

import (
	"bytes"
	"fmt"
)

// A colour is 0 for the default, or a form in the top byte and a value below.
type colour uint32

const (
	basic   colour = 1 << 24 // the value is the SGR parameter for the foreground
	indexed colour = 2 << 24
	direct  colour = 3 << 24

	colourValue colour = 1<<24 - 1
)

type style struct {
	fg, bg     colour
	attributes uint16 // bit n is SGR parameter n, from 1 (bold) to 9 (crossed out)
}

const underline = 1 << 4

// attributesOff is what the SGR parameters from 22 to 29 turn off.
var attributesOff = [...]uint16{1<<1 | 1<<2, 1 << 3, underline, 1<<5 | 1<<6, 0, 1 << 7, 1 << 8, 1 << 9}

// apply carries out the parameters of an SGR sequence.
func (s *style) apply(params []byte) {
	for more := true; more; {
		var field []byte
		field, params, more = bytes.Cut(params, []byte{';'})
		_, details, detailed := bytes.Cut(field, []byte{':'})
		switch n := number(field); {
		case n == 0:
			*s = style{}
		case n == 4 && detailed && number(details) == 0:
			s.attributes &^= underline
		case n <= 9:
			s.attributes |= 1 << n
		case n == 21:
			s.attributes |= underline
		case n >= 22 && n <= 29:
			s.attributes &^= attributesOff[n-22]
		case n >= 30 && n <= 37, n >= 90 && n <= 97:
			s.fg = basic | colour(n)
		case n >= 40 && n <= 47, n >= 100 && n <= 107:
			s.bg = basic | colour(n-10)
		case n == 39, n == 49:
			s.setColour(n-1, 0)
		case n == 38, n == 48, n == 58:
			var c colour
			if detailed {
				c, _, _ = parseColour(details, ':')
			} else {
				c, params, more = parseColour(params, ';')
			}
			s.setColour(n, c)
		}
	}
}

func (s *style) setColour(param int, c colour) {
	switch param {
	case 38:
		s.fg = c
	case 48:
		s.bg = c
	}
}

// parseColour reads "5;index" or "2;red;green;blue".
func parseColour(p []byte, separator byte) (c colour, rest []byte, more bool) {
	next := func() colour {
		var field []byte
		field, p, more = bytes.Cut(p, []byte{separator})
		return colour(min(number(field), 255))
	}
	switch next() {
	case 5:
		c = indexed | next()
	case 2:
		if separator == ':' && bytes.Count(p, []byte{':'}) > 2 {
			next() // the colour space
		}
		c = direct | next()<<16 | next()<<8 | next()
	}
	return c, p, more
}

// appendTo appends the SGR sequence that selects s whatever came before.
func (s style) appendTo(p []byte) []byte {
	p = append(p, "\x1b[0"...)
	for n := byte(1); n <= 9; n++ {
		if s.attributes&(1<<n) != 0 {
			p = append(p, ';', '0'+n)
		}
	}
	return append(s.bg.appendTo(s.fg.appendTo(p, 0), 10), 'm')
}

func (c colour) appendTo(p []byte, offset colour) []byte {
	switch v := c & colourValue; c &^ colourValue {
	case basic:
		return fmt.Appendf(p, ";%d", v+offset)
	case indexed:
		return fmt.Appendf(p, ";%d;5;%d", 38+offset, v)
	case direct:
		return fmt.Appendf(p, ";%d;2;%d;%d;%d", 38+offset, v>>16, v>>8&255, v&255)
	}
	return p
}
