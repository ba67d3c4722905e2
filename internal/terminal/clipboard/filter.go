// Package clipboard keeps a program's output from using the clipboard of the
// terminal that shows it.
package clipboard

import "bytes"

const (
	bel = 0x07
	can = 0x18
	sub = 0x1a
	esc = 0x1b
	del = 0x7f

	// UTF-8 spells a C1 control as c1Lead and the control's own code.
	c1Lead = 0xc2
	c1DCS  = 0x90
	c1ST   = 0x9c
	c1OSC  = 0x9d
	// other stands for every byte beyond ASCII that is not part of a C1 control.
	other = 0xff

	// An introducer padded beyond maxHeld is taken for hostile.
	maxHeld = 64
)

type state uint8

const (
	ground     state = iota
	escape           // after ESC
	oscNumber        // in the number of an OSC
	oscCommand       // in the word after iTerm2's number
	dcsHeader        // before the final byte of a DCS
	dropping         // in a string that is being removed
	dropEscape       // after an ESC in such a string
)

// A Filter removes from a stream OSC 52, kitty's OSC 5522, iTerm2's copy
// commands, and the DCS strings that tmux and screen would pass on to the
// terminal outside them. The zero value is ready.
type Filter struct {
	state   state
	held    []byte // the start of a sequence that is not judged yet
	number  int
	matched int  // how much of "copy" the command has spelled
	inDCS   bool // what is being removed is a DCS
	lead    bool // a c1Lead is waiting for its second byte
	// What was let through last is unfinished, so that removing the next
	// sequence would join it to the bytes after that.
	dangling bool
	out      []byte
}

// Strip returns the next part of the stream, filtered: p itself if nothing
// changes, and otherwise a new slice. The start of a sequence is held back until
// enough of it has arrived to judge it.
func (f *Filter) Strip(p []byte) []byte {
	if f.state == ground && !f.lead && harmless(p) {
		f.dangling = f.dangling && len(p) == 0
		return p
	}
	f.out = make([]byte, 0, len(f.held)+len(p)+1)
	for i, b := range p {
		if f.lead {
			f.lead = false
			if b >= 0x80 && b < 0xa0 {
				f.step(b, []byte{c1Lead, b})
				continue
			}
			f.step(other, []byte{c1Lead})
			f.dangling = f.dangling || f.state == ground
		}
		switch {
		case b == c1Lead:
			f.lead = true
		case b > del:
			f.step(other, p[i:i+1])
		default:
			f.step(b, p[i:i+1])
		}
	}
	if bytes.Equal(f.out, p) {
		return p
	}
	return f.out
}

// harmless reports whether p neither starts a control string nor ends where it might.
func harmless(p []byte) bool {
	return followedBy(p, esc, func(b byte) bool { return b >= ' ' && b < del && b != ']' && b != 'P' }) &&
		followedBy(p, c1Lead, func(b byte) bool { return b >= 0xa0 && b < 0xc0 })
}

func followedBy(p []byte, first byte, ok func(byte) bool) bool {
	for i := bytes.IndexByte(p, first); i >= 0; i = bytes.IndexByte(p, first) {
		if p = p[i+1:]; len(p) == 0 || !ok(p[0]) {
			return false
		}
	}
	return true
}

// step takes one character: its code, and the bytes that spell it.
func (f *Filter) step(c byte, spelling []byte) {
	switch {
	case f.state == dropping || f.state == dropEscape:
		f.discard(c, spelling)
	case c == esc || c == c1OSC || c == c1DCS:
		f.interrupt(c, spelling)
	case f.state == ground:
		f.out, f.dangling = append(f.out, spelling...), false
	default:
		f.held = append(f.held, spelling...)
		f.judge(c)
	}
}

// interrupt ends whatever is held, and starts the sequence that c introduces.
func (f *Filter) interrupt(c byte, spelling []byte) {
	switch {
	case f.state == ground:
	case f.state == escape:
		f.pass()
		f.dangling = true
	case f.state == oscNumber && resetsColour(f.number):
		f.pass()
		f.dangling = true
	default:
		f.drop()
		f.discard(c, spelling)
		return
	}
	f.begin(c, spelling)
}

func (f *Filter) begin(c byte, spelling []byte) {
	f.held, f.number, f.matched = append(f.held[:0], spelling...), 0, 0
	switch c {
	case c1OSC:
		f.state = oscNumber
	case c1DCS:
		f.state = dcsHeader
	default:
		f.state = escape
	}
}

// judge decides about the held sequence, which ends in c, if it can.
func (f *Filter) judge(c byte) {
	ends := c == can || c == sub || c == c1ST || c == bel && f.state != escape
	switch {
	case len(f.held) > maxHeld && f.state == escape:
		f.pass()
		f.out = append(f.out, can)
	case len(f.held) > maxHeld:
		f.reject(c)
	case !ends && (c < ' ' || c >= del): // terminals skip these and carry on
	case f.state == escape:
		f.judgeEscape(c)
	case f.state == oscNumber:
		f.judgeNumber(c)
	case f.state == oscCommand:
		f.judgeCommand(c)
	default:
		f.judgeDCS(c)
	}
}

func (f *Filter) judgeEscape(c byte) {
	switch c {
	case ']':
		f.state = oscNumber
	case 'P':
		f.state = dcsHeader
	case c1ST: // not every terminal takes it for the end
		f.pass()
		f.out = append(f.out, can)
	default:
		f.pass()
	}
}

func (f *Filter) judgeNumber(c byte) {
	switch {
	case c >= '0' && c <= '9':
		if f.number = f.number*10 + int(c-'0'); f.number > 0xffff { // might wrap around to 52
			f.reject(c)
		}
	case c == ' ' || c == '+': // some number parsers accept these
	case f.number == 52 || f.number == 5522 || c == c1ST && !resetsColour(f.number):
		f.reject(c)
	case c == ';' && (f.number == 1337 || f.number == 50):
		f.state = oscCommand
	default:
		f.pass()
	}
}

// resetsColour picks out the only commands that mean something without an argument.
func resetsColour(number int) bool { return number >= 104 && number <= 119 }

func (f *Filter) judgeCommand(c byte) {
	const command = "copy"
	if c|0x20 != command[f.matched] {
		f.pass()
	} else if f.matched++; f.matched == len(command) {
		f.reject(c)
	}
}

// judgeDCS lets only sixel images and queries through, which all end their
// header with q. Screen passes on the content of any DCS.
func (f *Filter) judgeDCS(c byte) {
	switch {
	case c >= '0' && c <= '9', c == ';', c == '$', c == '+':
	case c == 'q':
		f.pass()
	default:
		f.reject(c)
	}
}

func (f *Filter) pass() {
	f.out = append(f.out, f.held...)
	f.state, f.held, f.dangling = ground, f.held[:0], false
}

// reject removes the held sequence, whose last character c may already end it.
func (f *Filter) reject(c byte) {
	f.drop()
	f.discard(c, nil)
}

func (f *Filter) drop() {
	if f.dangling {
		f.out = append(f.out, can)
	}
	f.inDCS = f.state == dcsHeader
	f.state, f.held, f.dangling = dropping, f.held[:0], false
}

func (f *Filter) discard(c byte, spelling []byte) {
	switch {
	case f.state == dropEscape && c == '\\':
		f.state = ground
	case f.state == dropEscape && f.inDCS && (c == esc || c == ']'): // what is being passed on
		f.state = dropping
	case f.state == dropEscape:
		f.begin(esc, []byte{esc})
		f.step(c, spelling)
	case c == esc:
		f.state = dropEscape
	case c == can || c == sub || c == c1ST || c == bel && !f.inDCS:
		f.state = ground
	}
}
