// Package gitconfig reads git's config files. It never runs git, because a
// repository's config can make git execute code, and it trusts no file.
package gitconfig

import (
	"bytes"
	"strings"
)

// An Entry is one setting.
type Entry struct {
	Key   string // section[.subsection].name, with section and name in lower case
	Value string // "true" for a key without a value
}

// maxParsed bounds the memory for one file's entries. The size of the file does
// not, since every key repeats its section's name.
const (
	maxParsed     = 8 << 20
	entryOverhead = 32
)

// Parse returns the entries of one file, up to its first syntax error.
func Parse(data []byte) []Entry {
	entries, _ := parse(data)
	return entries
}

func parse(data []byte) (entries []Entry, tooLarge bool) {
	size := 0
	scan(data, func(p piece) bool {
		if size += len(p.Key) + len(p.Value) + entryOverhead; !p.header && size <= maxParsed {
			entries = append(entries, p.Entry)
		}
		return size <= maxParsed
	})
	return entries, size > maxParsed
}

// A piece is a setting, or a section's header, whose key then ends with the dot.
type piece struct {
	Entry
	header bool
	// start and end are its place in the file. A setting ends after its line.
	start, end int
}

// scan reports whether it reached the end of the data.
func scan(data []byte, yield func(piece) bool) bool {
	s := scanner{rest: bytes.TrimPrefix(data, []byte("\ufeff"))}
	for prefix := ""; len(s.rest) > 0; {
		p, ok := piece{start: len(data) - len(s.rest)}, false
		switch c := s.next(); {
		case isSpace(c):
			continue
		case c == '#' || c == ';':
			s.skipLine()
			continue
		case c == '[':
			prefix, ok = s.header()
			prefix += "."
			p.Key, p.header = prefix, true
		case isLetter(c):
			p.Key, p.Value, ok = s.setting(c)
			p.Entry = Entry{untilNUL(prefix + p.Key), untilNUL(p.Value)}
		}
		if p.end = len(data) - len(s.rest); !ok || !yield(p) {
			return false
		}
	}
	return true
}

type scanner struct{ rest []byte }

// next reads CRLF, and the end of the data, as a newline.
func (s *scanner) next() byte {
	if len(s.rest) == 0 {
		return '\n'
	}
	if bytes.HasPrefix(s.rest, []byte("\r\n")) {
		s.rest = s.rest[1:]
	}
	c := s.rest[0]
	s.rest = s.rest[1:]
	return c
}

func (s *scanner) skipLine() {
	_, s.rest, _ = bytes.Cut(s.rest, []byte("\n"))
}

func (s *scanner) skipBlanks(c byte, blanks string) byte {
	for strings.IndexByte(blanks, c) >= 0 {
		c = s.next()
	}
	return c
}

// header reads what follows "[".
func (s *scanner) header() (string, bool) {
	var name []byte
	c := s.next()
	for ; isKeyChar(c) || c == '.'; c = s.next() {
		name = append(name, c)
	}
	name = bytes.ToLower(name)
	if c == ']' {
		return string(name), len(name) > 0
	}
	if !isSpace(c) || s.skipBlanks(c, " \t\r") != '"' {
		return "", false
	}
	name = append(name, '.')
	for c = s.next(); c != '"'; c = s.next() {
		if c == '\\' {
			c = s.next()
		}
		if c == '\n' {
			return "", false
		}
		name = append(name, c)
	}
	return string(name), s.next() == ']'
}

// setting reads a line whose first letter is c.
func (s *scanner) setting(c byte) (name, value string, ok bool) {
	var key []byte
	for ; isKeyChar(c); c = s.next() {
		key = append(key, c)
	}
	switch s.skipBlanks(c, " \t") {
	case '\n':
		value, ok = "true", true
	case '=':
		value, ok = s.value()
	}
	return strings.ToLower(string(key)), value, ok
}

func (s *scanner) value() (string, bool) {
	var value []byte
	quoted, end := false, 0 // end leaves out trailing blanks
	for {
		switch c := s.next(); {
		case c == '\n':
			return string(value[:end]), !quoted
		case !quoted && (c == '#' || c == ';'):
			s.skipLine()
			return string(value[:end]), true
		case !quoted && isSpace(c):
			if len(value) > 0 {
				value = append(value, c)
			}
			continue
		case c == '"':
			quoted = !quoted
		case c == '\\':
			c = s.next()
			if i := strings.IndexByte(`ntb\"`, c); i >= 0 {
				value = append(value, "\n\t\b\\\""[i])
			} else if c != '\n' {
				return "", false
			}
		default:
			value = append(value, c)
		}
		end = len(value)
	}
}

// untilNUL cuts s as git's C strings do: to git, [core "pager\0"] sets core.pager.
func untilNUL(s string) string {
	s, _, _ = strings.Cut(s, "\x00")
	return s
}

func isSpace(c byte) bool   { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }
func isLetter(c byte) bool  { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
func isKeyChar(c byte) bool { return isLetter(c) || '0' <= c && c <= '9' || c == '-' }
