// Package keys decodes the escapes in text that is typed into a session.
package keys

import (
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// Decode turns \n, \r, \t, \\, \xNN (one byte) and \uNNNN into what they stand
// for. Any other backslash stays as it is.
func Decode(text string) []byte {
	decoded := make([]byte, 0, len(text))
	for text != "" {
		size := 1
		if b, ok := number(text, `\x`, 2); ok {
			decoded, size = append(decoded, byte(b)), 4
		} else if r, n := character(text); n > 0 {
			decoded, size = utf8.AppendRune(decoded, r), n
		} else if len(text) > 1 && text[0] == '\\' && strings.Contains(`nrt\`, text[1:2]) {
			decoded, size = append(decoded, "\n\r\t\\"[strings.IndexByte(`nrt\`, text[1])]), 2
		} else {
			decoded = append(decoded, text[0])
		}
		text = text[size:]
	}
	return decoded
}

// character reads \uNNNN, or a surrogate pair of them. Its size is 0 if neither is there.
func character(text string) (r rune, size int) {
	first, ok := number(text, `\u`, 4)
	if !ok {
		return 0, 0
	}
	if !utf16.IsSurrogate(first) {
		return first, 6
	}
	second, _ := number(text[6:], `\u`, 4)
	if r = utf16.DecodeRune(first, second); r == utf8.RuneError {
		return 0, 0
	}
	return r, 12
}

func number(text, prefix string, digits int) (rune, bool) {
	rest, ok := strings.CutPrefix(text, prefix)
	if !ok || len(rest) < digits {
		return 0, false
	}
	n, err := strconv.ParseUint(rest[:digits], 16, 16)
	return rune(n), err == nil
}
