package terminal

import (
	"bytes"
	"context"
	"errors"
	"time"
)

// waitWindow is how much of an unfinished line a wait remembers, which keeps it
// linear on output that never ends its line.
const waitWindow = 4096

// A Condition says what to wait for. The end of the output always ends a wait.
type Condition struct {
	Pattern    string // a regular expression for one line, finished or not
	IgnoreCase bool
	Offset     *int          // the line to look from
	Since      Mark          // the place to look from, if Offset is nil
	Idle       time.Duration // this long without output, counted from the call at the earliest
}

// A Reason is why a wait ended.
type Reason int

// The reasons for a wait to end.
const (
	Matched Reason = iota + 1
	Quiet
	Ended
)

// An Outcome is the result of a wait.
type Outcome struct {
	Reason Reason
	Line   Line // if Matched; without the part that came before Since
}

// Wait blocks until c holds, the output ends or ctx is done. It never slows the
// writer, so a pattern too costly to keep up with a flood misses some of it.
func (t *Terminal) Wait(ctx context.Context, c Condition) (Outcome, error) {
	s, err := t.newSearch(c)
	if err != nil {
		return Outcome{}, err
	}
	var quiet <-chan time.Time
	restart := func() {}
	if c.Idle > 0 {
		timer := time.NewTimer(c.Idle)
		defer timer.Stop()
		quiet, restart = timer.C, func() { timer.Reset(c.Idle) }
	}

	for {
		advanced, changed := s.fetch(t)
		if advanced {
			if line, found := s.examine(); found {
				return Outcome{Reason: Matched, Line: line}, nil
			}
			if err := ctx.Err(); err != nil {
				return Outcome{}, err
			}
			restart()
			continue
		}
		if changed == nil {
			return Outcome{Reason: Ended}, nil
		}
		select {
		case <-changed:
		case <-quiet:
			if t.Mark().pos == s.at.pos {
				return Outcome{Reason: Quiet}, nil
			}
		case <-ctx.Done():
			return Outcome{}, ctx.Err()
		}
	}
}

// A search reads the output once, in order, looking for a pattern.
type search struct {
	pattern *pattern
	first   int // the first line that may match
	at      Mark
	output  []byte // fetched and not yet examined
	cleaner cleaner
}

func (t *Terminal) newSearch(c Condition) (*search, error) {
	if c.Idle < 0 || c.Offset != nil && *c.Offset < 0 {
		return nil, errors.New("offset and idle time must not be negative")
	}
	pattern, err := compile(c.Pattern, c.IgnoreCase)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	s := &search{pattern: pattern, first: t.tail.firstLine(), at: c.Since}
	if c.Offset != nil {
		s.first = max(s.first, *c.Offset)
		s.at = t.tail.beforeLine(s.first).Mark
	}
	return s, nil
}

// fetch takes the next stretch of output. If there is none, it returns a
// channel to wait on, or nil if none will come.
func (s *search) fetch(t *Terminal) (advanced bool, changed <-chan struct{}) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case s.at.pos >= t.tail.end.pos && t.closed:
		return false, nil
	case s.at.pos >= t.tail.end.pos:
		return false, t.nextChange()
	case s.pattern == nil:
		s.at = t.tail.end
		return true, nil
	case !t.tail.holds(s.at.pos):
		s.at = t.tail.oldest.Mark
		s.cleaner.reset()
	}
	to := t.tail.step(s.at.pos)
	s.output, s.at.pos = t.tail.read(s.output[:0], s.at.pos, to), to
	s.cleaner.cols = t.cols
	return true, nil
}

func (s *search) examine() (Line, bool) {
	if s.pattern == nil {
		return Line{}, false
	}
	rest := s.output
	for i := bytes.IndexByte(rest, '\n'); i >= 0; i = bytes.IndexByte(rest, '\n') {
		if s.at.line >= s.first {
			if text := s.cleaner.finish(rest[:i]); s.pattern.match(text) {
				return newLine(s.at.line, text), true
			}
		}
		rest = rest[i+1:]
		s.at.line++
	}
	if s.at.line < s.first {
		return Line{}, false
	}
	interpret(&s.cleaner, rest)
	if text := s.cleaner.text(); len(text) > 0 && s.pattern.match(text) {
		return newLine(s.at.line, text), true
	}
	s.cleaner.keepLast(waitWindow)
	return Line{}, false
}
