// Package printable makes names that sessions chose safe to show.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Text escapes control characters, line breaks and broken UTF-8.
func Text(s string) string { return escape(s, "") }

// Lines is Text for a whole file, whose line breaks and tabs it keeps.
func Lines(s string) string { return escape(s, "\n\t") }

func escape(s, kept string) string {
	var b strings.Builder
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case strconv.IsPrint(r) || strings.ContainsRune(kept, r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		s = s[size:]
	}
	return b.String()
}

// Command writes argv on one line, quoted as for a shell.
func Command(argv []string) string {
	words := make([]string, len(argv))
	for i, arg := range argv {
		words[i] = Text(arg)
		if arg == "" || strings.ContainsAny(words[i], " \\'\"`$&|;<>()[]{}*?!#~") {
			words[i] = "'" + strings.ReplaceAll(words[i], "'", `'\''`) + "'"
		}
	}
	return strings.Join(words, " ")
}

// Clip cuts s to at most limit characters, the last of which then is an ellipsis.
func Clip(s string, limit int) string {
	if utf8.RuneCountInString(s) <= limit {
		return s
	}
	return string([]rune(s)[:limit-1]) + "…"
}

// Count puts a number before a noun, which it makes plural with an s.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}

// Texts applies Text to each.
func Texts(texts []string) []string {
	safe := make([]string, len(texts))
	for i, text := range texts {
		safe[i] = Text(text)
	}
	return safe
}
