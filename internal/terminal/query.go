package terminal

import (
	"bytes"
	"fmt"

	"opencode-pty-supervisor/internal/terminal/modes"
)

const (
	deviceAttributes = "\x1b[?62;22c" // a VT220 with colour
	// There are no pixels, but programs divide by these.
	cellWidth, cellHeight = 8, 16
)

// isQuery reports whether a terminal might reply to s. That is more than is
// answered here: a watcher's terminal must not answer the rest.
func (s *sequence) isQuery() bool {
	switch s.kind {
	case escape:
		return s.final == 'Z' && s.intermediate == 0
	case osc:
		return isOSCQuery(s.body)
	case dcs:
		return bytes.HasPrefix(s.body, []byte("$q")) || bytes.HasPrefix(s.body, []byte("+q"))
	case apc:
		return bytes.HasPrefix(s.body, []byte("G")) && bytes.Contains(s.body, []byte("a=q"))
	}
	switch s.final {
	case 'c':
		return true
	case 'n':
		return s.prefix != '>'
	case 'g', 'm', 'S':
		return s.prefix == '?'
	case 'p', 'w':
		return s.intermediate == '$'
	case 'q':
		return s.prefix == '>'
	case 't':
		return s.plain() && s.param(0) >= 11 && s.param(0) <= 21
	case 'u':
		return s.prefix == '?' || s.intermediate == '$' || s.intermediate == '&'
	case 'x':
		return s.plain()
	case 'y':
		return s.intermediate == '*'
	}
	return false
}

func isOSCQuery(body []byte) bool {
	if n := number(body); n <= 2 || n == 7 || n == 8 { // titles and URLs are free text
		return false
	}
	return bytes.HasSuffix(body, []byte(";?")) || bytes.Contains(body, []byte(";?;"))
}

// ask queues the reply to a query at the end of the tail.
func (t *Terminal) ask(s *sequence) {
	if t.answer == nil || t.chores.full() {
		return
	}
	q := question{pos: t.tail.end.pos}
	if s.kind == csi && s.final == 'n' && s.param(0) == 6 {
		q.cursor, q.reply = true, choose(s.prefix == '?', "\x1b[?%d;%dR", "\x1b[%d;%dR")
	} else if q.reply = t.reply(s); q.reply == "" {
		return
	}
	t.chores.questions = append(t.chores.questions, q)
	t.startWorker()
}

// reply returns "" for what a terminal that lacks the feature leaves unanswered.
func (t *Terminal) reply(s *sequence) string {
	switch s.kind {
	case escape:
		return deviceAttributes
	case osc:
		return colourReply(s.body)
	case dcs:
		return fmt.Sprintf("\x1bP0%cr\x1b\\", s.body[0]) // no such setting or capability
	case apc:
		return ""
	}
	n := s.param(0)
	switch {
	case s.final == 'c' && n == 0 && s.plain():
		return deviceAttributes
	case s.final == 'c' && n == 0 && s.prefix == '>':
		return "\x1b[>1;10;0c"
	case s.final == 'c' && n == 0 && s.prefix == '=':
		return "\x1bP!|00000000\x1b\\"
	case s.final == 'n' && n == 5 && s.plain():
		return "\x1b[0n"
	case s.final == 'q' && n == 0:
		return "\x1bP>|opty\x1b\\"
	case s.final == 'p':
		return t.modeReply(s.prefix, n)
	case s.final == 't':
		return t.sizeReply(n)
	}
	return ""
}

func (t *Terminal) modeReply(prefix byte, number int) string {
	state := 0
	if mode, found := modes.Lookup(prefix == '?', number); found && mode.Reported() && (prefix == 0 || prefix == '?') {
		state = choose(t.modes.On(mode), 1, 2)
	}
	return fmt.Sprintf("\x1b[%s%d;%d$y", choose(prefix == '?', "?", ""), number, state)
}

func (t *Terminal) sizeReply(request int) string {
	height, width := t.rows, t.cols
	switch request {
	case 14, 15:
		height, width = height*cellHeight, width*cellWidth
	case 16:
		height, width = cellHeight, cellWidth
	case 18, 19:
	default:
		return ""
	}
	return fmt.Sprintf("\x1b[%d;%d;%dt", request-10, height, width)
}

// colourReply describes white on black. Each further "?" asks for the next colour.
func colourReply(body []byte) (reply string) {
	first := number(body)
	for n := first; n >= 10 && n <= 12 && n < first+bytes.Count(body, []byte(";?")); n++ {
		reply += fmt.Sprintf("\x1b]%d;rgb:%[2]s/%[2]s/%[2]s\x1b\\", n, choose(n == 11, "0000", "ffff"))
	}
	return reply
}
