// Package complaint picks out the lines of a command's output that may be about the sandbox.
// Whether one is, is for the policy to say.
package complaint

import (
	"bytes"
	"slices"
	"strings"
	"time"
)

// A Kind says what a line complains of.
type Kind uint8

// The kinds.
const (
	None Kind = iota
	ReadOnly
	Busy
	Missing
	Denied
	Unreachable
	Remote
)

// symptoms are in the words of C libraries, shells, Go, Node, Python, Java and git. They lack a first
// letter where its case varies.
var symptoms = []struct {
	text string
	kind Kind
}{
	{"-only file system", ReadOnly}, {"esource busy", Busy},
	{"o such file", Missing}, {"not found", Missing}, {"not exist", Missing}, {"not find", Missing}, {"can't cd", Missing}, {"nknown command", Missing},
	{"ectory nonexistent", Missing},
	{"ermission denied", Denied},
	{"onnection refused", Unreachable}, {"ECONNREFUSED", Unreachable}, {"onnect to", Unreachable}, {"is unreachable", Unreachable}, {"ENETUNREACH", Unreachable},
	{"unable to access 'http", Remote}, {"from remote repository", Remote}, {" for 'http", Remote}, {NoRepository, Remote},
}

// NoRepository is git's complaint about a mistyped remote or path, which no grant would help.
const NoRepository = "does not appear to be a git repository"

// IsOfRemote reports whether git complains of a remote in a line, which may have an earlier symptom too.
func IsOfRemote(line string) bool {
	for _, symptom := range symptoms {
		if symptom.kind == Remote && strings.Contains(line, symptom.text) {
			return true
		}
	}
	return false
}

// KindOf goes by the first symptom that a line has.
func KindOf(line string) Kind {
	for _, symptom := range symptoms {
		if strings.Contains(line, symptom.text) {
			return symptom.kind
		}
	}
	return None
}

const (
	// MaxLines is how many one call of Take returns at most.
	MaxLines    = 32
	maxLineSize = 2048
	// A flood is searched at floodRate bytes a second, after its first burst. Of the rest only the
	// end is, since that is where a command says why it gave up.
	burst, floodRate = 256 << 10, 2 << 20
	keptOfFlood      = 4 << 10
)

// A Scanner is ready to use as it is.
type Scanner struct {
	// unsearched is a line that has not ended, or the end of a flood.
	unsearched []byte
	lines      []string
	// spent is the time until which the searching so far is paid for.
	spent time.Time
}

// Scan looks through the next piece of output, and reports whether there is anything to take.
func (s *Scanner) Scan(output []byte) bool {
	now := time.Now()
	if s.spent.After(now) {
		if len(output) >= keptOfFlood || len(s.unsearched) >= 2*keptOfFlood {
			s.unsearched = append(s.unsearched[:0], s.unsearched[len(s.unsearched)-min(len(s.unsearched), max(keptOfFlood-len(output), 0)):]...)
		}
		s.unsearched = append(s.unsearched, output[max(len(output)-keptOfFlood, 0):]...)
		return true
	}
	if earliest := now.Add(-time.Second * burst / floodRate); s.spent.Before(earliest) {
		s.spent = earliest
	}
	s.spent = s.spent.Add(time.Second * time.Duration(len(output)) / floodRate)

	first, last := bytes.IndexByte(output, '\n'), bytes.LastIndexByte(output, '\n')
	if first >= 0 {
		s.search(append(s.unsearched, output[:min(first, maxLineSize)]...))
		s.search(output[first:last])
		s.unsearched = s.unsearched[:0]
	}
	rest := output[last+1:]
	s.unsearched = append(s.unsearched, rest[:min(len(rest), max(maxLineSize-len(s.unsearched), 0))]...)
	return len(s.lines) > 0
}

// search keeps the latest lines.
func (s *Scanner) search(text []byte) {
	for _, symptom := range symptoms {
		for from := 0; ; {
			at := bytes.Index(text[from:], []byte(symptom.text))
			if at < 0 {
				break
			}
			at += from
			start := max(from, at-maxLineSize/2)
			start += bytes.LastIndexByte(text[start:at], '\n') + 1
			line, _, _ := bytes.Cut(text[start:min(start+maxLineSize, len(text))], []byte("\n"))
			if found := strings.TrimSpace(string(line)); !slices.Contains(s.lines, found) {
				s.lines = append(s.lines[max(len(s.lines)-MaxLines+1, 0):], found)
			}
			from = start + len(line)
		}
	}
}

// Take returns the complaints since the last call. One in a line that has not ended may come again.
func (s *Scanner) Take() []string {
	s.search(s.unsearched)
	s.unsearched = append(s.unsearched[:0], s.unsearched[bytes.LastIndexByte(s.unsearched, '\n')+1:]...)
	lines := s.lines
	s.lines = nil
	return lines
}
