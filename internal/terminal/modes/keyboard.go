package modes

import "fmt"

const (
	keyboardDepth = 16 // kitty itself keeps 8
	keyboardFlags = 0x7f

	// clearKeyboard empties a stack of any depth. In some terminals popping leaves
	// flags that were set without a push.
	clearKeyboard = "\x1b[=0;1u\x1b[<4096u"
)

// A Keyboard is one screen's stack of flags in kitty's keyboard protocol.
type Keyboard struct {
	flags [keyboardDepth]uint8 // the first is in force before any push
	top   uint8
}

// Push drops the oldest entry of a full stack.
func (k *Keyboard) Push(flags int) {
	if k.top == keyboardDepth-1 {
		copy(k.flags[:], k.flags[1:])
	} else {
		k.top++
	}
	k.flags[k.top] = uint8(flags & keyboardFlags)
}

// Pop resets all flags if it empties the stack.
func (k *Keyboard) Pop(n int) {
	left := max(0, int(k.top)+1-n)
	clear(k.flags[left:])
	k.top = uint8(max(0, left-1))
}

// Set replaces the flags in force (how is 1), adds to them (2) or takes from them (3).
func (k *Keyboard) Set(flags, how int) {
	switch bits := uint8(flags & keyboardFlags); how {
	case 1:
		k.flags[k.top] = bits
	case 2:
		k.flags[k.top] |= bits
	case 3:
		k.flags[k.top] &^= bits
	}
}

// appendTo rebuilds the whole stack on an empty one, so that later pops work.
func (k *Keyboard) appendTo(p []byte) []byte {
	if k.flags[0] != 0 {
		p = fmt.Appendf(p, "\x1b[=%d;1u", k.flags[0])
	}
	for _, flags := range k.flags[1 : k.top+1] {
		p = fmt.Appendf(p, "\x1b[>%du", flags)
	}
	return p
}
