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
// The search is for their ends, which begin with a rarer byte and so are found faster.
var symptoms = []struct{ start, end []byte }{{nil, []byte("-only file system")}, {[]byte("esource "), []byte("busy")}}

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
		for from := 0; len(s.lines) < maxLines; {
			at := bytes.Index(text[from:], symptom.end)
			if at < 0 {
				break
			}
			if at += from; !bytes.HasSuffix(text[:at], symptom.start) {
				from = at + 1
				continue
			}
			start := max(bytes.LastIndexByte(text[:at], '\n')+1, at-maxLineSize)
			line, _, _ := bytes.Cut(text[start:], []byte("\n"))
			s.lines, from = append(s.lines, strings.TrimSpace(string(line[:min(len(line), 2*maxLineSize)]))), start+len(line)
		}
	}
}

// Lines returns the complaints so far.
func (s *Scanner) Lines() []string {
	s.Scan([]byte("\n"))
	return s.lines
}
