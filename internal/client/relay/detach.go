package relay

import (
	"bytes"
	"strconv"
	"strings"
)

// findKey returns where a control key begins in the input, or -1. Key 0 is never found.
func findKey(input []byte, key byte) int {
	for at := 0; at < len(input) && key != 0; at++ {
		if rest, isSequence := bytes.CutPrefix(input[at:], []byte("\x1b[")); input[at] == key || isSequence && spellsKey(rest, key) {
			return at
		}
	}
	return -1
}

// spellsKey knows the control sequences that a terminal sends for a key once a program has
// asked for xterm's, kitty's or Windows Terminal's extended keys.
func spellsKey(sequence []byte, key byte) bool {
	end := bytes.IndexFunc(sequence, func(r rune) bool { return r < '0' || r > ';' })
	if end < 0 {
		return false
	}
	fields := strings.Split(string(sequence[:end]), ";")
	// A field may have further parts, after colons. What is missing counts as 0.
	number := func(field, part int) (n int) {
		if field < len(fields) {
			n, _ = strconv.Atoi(append(strings.Split(fields[field], ":"), "")[part])
		}
		return n
	}
	const control, capsAndNumLock, released = 4, 64 | 128, 3
	letter := int(bytes.ToLower([]byte{key + '@'})[0])
	withControl := (number(1, 0)-1)&^capsAndNumLock == control
	switch sequence[end] {
	case '~':
		return number(0, 0) == 27 && withControl && number(2, 0) == letter
	case 'u':
		return number(0, 0) == letter && withControl && number(1, 1) != released
	case '_': // the character, and whether the key is down
		return number(2, 0) == int(key) && number(3, 0) == 1
	}
	return false
}
