// Package obstacle picks out the lines in which a command complains of what a
// protected file looks like from inside.
package obstacle

import (
	"bytes"
	"strings"
)

const (
	maxLines    = 16
	maxLineSize = 1024
)

// symptoms are EROFS and EBUSY, in the words of C libraries, Go and Node.
var symptoms = [][]byte{[]byte("-only file system"), []byte("resource busy"), []byte("Resource busy")}

// A Scanner is ready to use as it is.
type Scanner struct {
	partial []byte
	lines   []string
}

// Scan looks through the next piece of output.
func (s *Scanner) Scan(output []byte) {
	first, last := bytes.IndexByte(output, '\n'), bytes.LastIndexByte(output, '\n')
	if first >= 0 {
		s.search(append(s.partial, output[:min(first, maxLineSize)]...))
		s.search(output[first:last])
		s.partial = s.partial[:0]
	}
	rest := output[last+1:]
	s.partial = append(s.partial, rest[:min(len(rest), maxLineSize-len(s.partial))]...)
}

func (s *Scanner) search(text []byte) {
	for _, symptom := range symptoms {
		for rest := text; len(s.lines) < maxLines; {
			at := bytes.Index(rest, symptom)
			if at < 0 {
				break
			}
			start := max(bytes.LastIndexByte(rest[:at], '\n')+1, at-maxLineSize)
			line, after, _ := bytes.Cut(rest[start:], []byte("\n"))
			s.lines, rest = append(s.lines, strings.TrimSpace(string(line[:min(len(line), 2*maxLineSize)]))), after
		}
	}
}

// Lines returns the complaints so far.
func (s *Scanner) Lines() []string {
	s.Scan([]byte("\n"))
	return s.lines
}
