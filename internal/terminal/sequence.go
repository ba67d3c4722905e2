package terminal

import (
	"bytes"
	"iter"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

const (
	bel = 0x07
	can = 0x18
	sub = 0x1a
	esc = 0x1b
	del = 0x7f

	maxSequence = 256
	maxString   = 16 << 10
	maxParam    = 65535
)

type kind uint8

const (
	unfinished kind = iota
	broken          // cancelled, malformed or too long
	escape
	csi
	osc
	dcs
	apc
)

// A sequence is one escape sequence, control sequence or control string.
//
// Unlike on a real terminal, no sequence reaches across a line break. So every
// line can be read on its own, and an unterminated string costs only one.
type sequence struct {
	kind                        kind
	prefix, intermediate, final byte
	body                        []byte // the parameters, or the string
}

// scan reads the sequence that p, which begins with ESC, begins with, and
// returns its length.
func (s *sequence) scan(p []byte) int {
	*s = sequence{}
	if len(p) < 2 {
		return len(p)
	}
	switch p[1] {
	case '[':
		return s.scanControl(p)
	case ']':
		return s.scanString(p, osc)
	case 'P':
		return s.scanString(p, dcs)
	case '_':
		return s.scanString(p, apc)
	case 'X', '^':
		return s.scanString(p, broken)
	}
	return s.scanFinal(p, 1, escape)
}

func (s *sequence) scanControl(p []byte) int {
	i := 2
	for i < len(p) && i < maxSequence && p[i] >= '0' && p[i] <= '?' {
		i++
	}
	s.body = p[2:i]
	if len(s.body) > 0 && s.body[0] >= '<' {
		s.prefix, s.body = s.body[0], s.body[1:]
	}
	return s.scanFinal(p, i, csi)
}

func (s *sequence) scanFinal(p []byte, i int, k kind) int {
	for ; i < len(p) && i < maxSequence && p[i] >= ' ' && p[i] <= '/'; i++ {
		s.intermediate = p[i]
	}
	switch {
	case i == len(p):
		return i
	case i == maxSequence || p[i] < '0' || p[i] >= del:
		s.kind = broken
		return i
	}
	s.kind, s.final = k, p[i]
	return i + 1
}

func (s *sequence) scanString(p []byte, k kind) int {
	for i := 2; i < len(p); i++ {
		n := i
		switch p[i] {
		case bel:
			if n++; k != osc {
				k = broken
			}
		case esc:
			if i+1 == len(p) {
				return len(p)
			}
			if p[i+1] == '\\' {
				n += 2
			}
		case '\r', '\n', can, sub:
		default:
			continue
		}
		if n == i || n > maxString {
			k = broken
		}
		s.kind, s.body = k, p[2:i]
		return n
	}
	return len(p)
}

// plain reports whether s is a control sequence that its final byte alone names.
func (s *sequence) plain() bool { return s.kind == csi && s.prefix == 0 && s.intermediate == 0 }

func (s *sequence) params() iter.Seq[int] {
	return func(yield func(int) bool) {
		// Parameters are too short for bytes.SplitSeq to pay.
		start := 0
		for i, b := range s.body {
			if b != ';' {
				continue
			}
			if !yield(number(s.body[start:i])) {
				return
			}
			start = i + 1
		}
		yield(number(s.body[start:]))
	}
}

// param returns parameter i, which is 0 if absent.
func (s *sequence) param(i int) int {
	rest := s.body
	for range i {
		_, rest, _ = bytes.Cut(rest, []byte{';'})
	}
	return number(rest)
}

// count returns parameter i as a count or coordinate, which is at least 1.
func (s *sequence) count(i int) int { return max(1, s.param(i)) }

// number returns the value of the digits that p begins with.
func number(p []byte) (n int) {
	for _, b := range p {
		if b < '0' || b > '9' {
			break
		}
		n = min(n*10+int(b-'0'), maxParam)
	}
	return n
}

// An interpreter gives output its meaning, as a line of text or as a screen.
type interpreter interface {
	print(r rune, width int)
	control(b byte)
	execute(s *sequence)
}

// widths ignores the locale, which is the supervisor's and not the program's.
var widths = runewidth.Condition{StrictEmojiNeutral: true}

// interpret feeds a stretch of the tail to in.
func interpret(in interpreter, p []byte) {
	var s sequence
	for len(p) > 0 {
		n := 1
		switch b := p[0]; {
		case b >= ' ' && b < del:
			in.print(rune(b), 1)
		case b == esc:
			if n = s.scan(p); s.kind == escape || s.kind == csi {
				in.execute(&s)
			}
		case b <= del:
			in.control(b)
		default:
			var r rune
			if r, n = utf8.DecodeRune(p); r >= 0xa0 { // below are the C1 controls
				in.print(r, widths.RuneWidth(r))
			}
		}
		p = p[n:]
	}
}

// A glyph is a character and its combining marks. The zero glyph stands for
// the second column of a wide character.
type glyph [4]rune

var space = glyph{' '}

func (g *glyph) covered() bool { return g[0] == 0 }

func (g *glyph) combine(mark rune) {
	for i := 1; i < len(g); i++ {
		if g[i] == 0 {
			g[i] = mark
			return
		}
	}
}

func (g *glyph) appendTo(p []byte) []byte {
	for i := 0; i < len(g) && g[i] != 0; i++ {
		p = utf8.AppendRune(p, g[i])
	}
	return p
}
