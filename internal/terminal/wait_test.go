package terminal

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestWaitOnEndedOutput(t *testing.T) {
	term := written(80, 24, "ready\r\nother\r\n>>> ")
	mark := term.Mark()
	term.Write([]byte("1+1\r\n2\r\n>\x1b[m>> "))
	term.Close()
	for _, c := range []struct {
		condition Condition
		want      Outcome
	}{
		{Condition{}, Outcome{Reason: Ended}},
		{Condition{Idle: time.Hour}, Outcome{Reason: Ended}},
		{Condition{Pattern: "^READY$", IgnoreCase: true}, Outcome{Matched, Line{Text: "ready"}}},
		{Condition{Pattern: "ready", Offset: new(1)}, Outcome{Reason: Ended}},
		{Condition{Pattern: "other", Offset: new(1), Since: mark}, Outcome{Matched, Line{Number: 1, Text: "other"}}},
		{Condition{Pattern: ">>> ", Since: mark}, Outcome{Matched, Line{Number: 4, Text: ">>> "}}},
	} {
		got, err := term.Wait(t.Context(), c.condition)
		equal(t, err, nil)
		equal(t, got, c.want)
	}
	for _, c := range []Condition{{Pattern: "("}, {Offset: new(-1)}, {Idle: -1}} {
		if _, err := term.Wait(t.Context(), c); err == nil {
			t.Errorf("%+v was accepted", c)
		}
	}
}

func TestWaitOnLiveOutput(t *testing.T) {
	for _, c := range []struct {
		condition Condition
		reason    Reason
		err       error
		after     time.Duration
	}{
		{Condition{Pattern: "Password: $"}, Matched, nil, 3 * time.Second},
		{Condition{Pattern: "never", Idle: 2 * time.Second}, Quiet, nil, 5 * time.Second},
		{Condition{Idle: 2 * time.Second}, Quiet, nil, 5 * time.Second},
		{Condition{}, 0, context.DeadlineExceeded, time.Minute},
	} {
		synctest.Test(t, func(t *testing.T) {
			term, start := New(80, 24, nil), time.Now()
			go func() {
				for _, chunk := range []string{"Pass", "\x1b[1mword", ": "} {
					time.Sleep(time.Second)
					term.Write([]byte(chunk))
				}
			}()
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			got, err := term.Wait(ctx, c.condition)
			equal(t, []any{got.Reason, err, time.Since(start)}, []any{c.reason, c.err, c.after})
		})
	}
}

func TestWaitFindsAMarkerAfterAFlood(t *testing.T) {
	for unit, size := range map[string]int{strings.Repeat("x", 98) + "\r\n": 8 << 20, "x": 2 << 20} {
		term := New(80, 24, nil)
		go func() {
			flood(term, unit, size)
			term.Write([]byte("MARKER"))
			term.Close()
		}()
		got, err := term.Wait(t.Context(), Condition{Pattern: "MARKER"})
		equal(t, []any{got.Reason, err, got.Line.Number}, []any{Matched, nil, term.Mark().line})
		term.Close()
	}
}

func BenchmarkSearch(b *testing.B) {
	benchmark(b, func(chunk []byte) func() {
		pattern, _ := compile(`listening on port \d+|error`, true)
		s := search{pattern: pattern, output: chunk}
		return func() { s.examine() }
	})
}
