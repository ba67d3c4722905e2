package gitconfig

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// A Change gives a key other values. A key that is not set has none.
type Change struct {
	Key      string
	Old, New []string
	// Name is the last part of the key as the new file spells it, or "".
	Name string
}

// Values returns the values of each key in a file.
func Values(data []byte) map[string][]string {
	values := map[string][]string{}
	for _, e := range Parse(data) {
		values[e.Key] = append(values[e.Key], e.Value)
	}
	return values
}

// Compare returns the keys in which two files differ, in the order of the second.
func Compare(from, to []byte) (changes []Change) {
	if bytes.Equal(from, to) {
		return nil
	}
	old, now, done := Values(from), Values(to), map[string]bool{}
	names := map[string]string{}
	scan(to, func(p piece) bool {
		if name := p.Key[len(sectionOf(p.Key)):]; now[p.Key] != nil && strings.EqualFold(name, string(to[p.start:min(p.start+len(name), p.end)])) {
			names[p.Key] = string(to[p.start : p.start+len(name)])
		}
		return len(names) < len(now)
	})
	for _, e := range slices.Concat(Parse(to), Parse(from)) {
		if !done[e.Key] && !slices.Equal(old[e.Key], now[e.Key]) {
			changes = append(changes, Change{e.Key, old[e.Key], now[e.Key], names[e.Key]})
		}
		done[e.Key] = true
	}
	return changes
}

// Edit gives the keys their new values where git would, and keeps the rest of the text.
func Edit(data []byte, changes []Change) ([]byte, error) {
	if len(changes) == 0 {
		return data, nil
	}
	if !IsValid(data) {
		return nil, errors.New("it has a syntax error, or is too large")
	}
	want := Values(data)
	if len(data) > 0 && data[len(data)-1] != '\n' {
		data = append(slices.Clip(data), '\n')
	}
	var pieces []piece
	scan(data, func(p piece) bool { pieces = append(pieces, p); return true })
	edited := newEditor(data, changes).apply(pieces)

	for _, c := range changes {
		if want[c.Key] = c.New; len(c.New) == 0 {
			delete(want, c.Key)
		}
	}
	if !maps.EqualFunc(Values(edited), want, slices.Equal) {
		return nil, errors.New("a key cannot be written in git's syntax")
	}
	return edited, nil
}

type editor struct {
	data []byte
	// replaced has the lines for the keys that the file has, until they are written.
	replaced map[string]string
	// added has the lines for new keys by their section, and sections their order.
	added    map[string]string
	sections []string
}

func newEditor(data []byte, changes []Change) *editor {
	e, present := &editor{data: data, replaced: map[string]string{}, added: map[string]string{}}, Values(data)
	for _, c := range changes {
		if section := sectionOf(c.Key); present[c.Key] != nil {
			e.replaced[c.Key] = lines(c)
		} else if len(c.New) > 0 && section != "" {
			e.added[section], e.sections = e.added[section]+lines(c), append(e.sections, section)
		}
	}
	return e
}

func (e *editor) apply(pieces []piece) (out []byte) {
	last := map[string]int{}
	for i, p := range pieces {
		last[sectionOf(p.Key)] = i
	}
	// If a section loses all that follows its header, the header goes too.
	done, headerAt, bodyAt, shrunk := 0, 0, 0, false
	endSection := func() {
		if shrunk && len(bytes.TrimSpace(out[bodyAt:])) == 0 {
			out = out[:headerAt]
		}
	}
	for i, p := range pieces {
		out, done = append(out, e.data[done:p.start]...), p.end
		if p.header {
			endSection()
			headerAt, bodyAt, shrunk = len(out), len(out)+p.end-p.start, false
		}
		if text, changed := e.replaced[p.Key]; changed && !p.header {
			out, e.replaced[p.Key], shrunk = append(endLine(out), text...), "", true
		} else {
			out = append(out, e.data[p.start:p.end]...)
		}
		if section := sectionOf(p.Key); last[section] == i && e.added[section] != "" {
			out, e.added[section] = append(endLine(out), e.added[section]...), ""
		}
	}
	out = append(out, e.data[done:]...)
	endSection()
	for _, section := range e.sections {
		if text := e.added[section]; text != "" {
			out, e.added[section] = append(out, headerOf(section)+text...), ""
		}
	}
	return out
}

// endLine takes back a line's indentation, or ends a line that has begun.
func endLine(out []byte) []byte {
	if out = bytes.TrimRight(out, " \t"); len(out) > 0 && out[len(out)-1] != '\n' {
		return append(out, '\n')
	}
	return out
}

func sectionOf(key string) string { return key[:strings.LastIndexByte(key, '.')+1] }

func lines(c Change) (text string) {
	for _, value := range c.New {
		escaped := escapeValue.Replace(value)
		if strings.ContainsAny(value, "#;\r") || strings.Trim(value, " ") != value {
			escaped = `"` + escaped + `"`
		}
		text += "\t" + cmp.Or(c.Name, c.Key[len(sectionOf(c.Key)):]) + " = " + escaped + "\n"
	}
	return text
}

// IsValid reports whether git can read all of a file, and so can we.
func IsValid(data []byte) bool {
	_, tooLarge := parse(data)
	return !tooLarge && scan(data, func(piece) bool { return true })
}
