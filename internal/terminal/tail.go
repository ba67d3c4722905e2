package terminal

import (
	"bytes"
	"sort"

	"opencode-pty-supervisor/internal/terminal/modes"
)

const (
	retained = 1_000_000
	// The ring's surplus over what is retained always holds a checkpoint.
	ringSize      = 1 << 20
	checkpointGap = 8 << 10
)

// A tail is the end of the output, addressed by position in the whole of it.
type tail struct {
	ring   []byte // grows to ringSize, then wraps
	end    Mark
	oldest checkpoint
	later  []checkpoint
}

// A checkpoint is a place where reading can start: it is inside no sequence or
// character, and its line number and modes are known.
type checkpoint struct {
	Mark
	modes modes.State
}

func (t *tail) append(p []byte) {
	t.end.line += bytes.Count(p, []byte{'\n'})
	if need := t.end.pos + int64(len(p)); need > int64(len(t.ring)) && len(t.ring) < ringSize {
		grown := make([]byte, min(max(need, 2*int64(len(t.ring))), ringSize))
		copy(grown, t.ring)
		t.ring = grown
	}
	n := copy(t.ring[t.end.pos%ringSize:], p)
	copy(t.ring, p[n:])
	t.end.pos += int64(len(p))
}

// checkpoint notes the present end if one is due, and forgets those overwritten.
func (t *tail) checkpoint(m *modes.State) {
	newest := &t.oldest
	if len(t.later) > 0 {
		newest = &t.later[len(t.later)-1]
	}
	if t.end.pos-newest.pos >= checkpointGap {
		t.later = append(t.later, checkpoint{t.end, *m})
	}
	for !t.holds(t.oldest.pos) {
		t.oldest, t.later = t.later[0], t.later[1:]
	}
}

func (t *tail) holds(pos int64) bool { return pos >= t.end.pos-ringSize }

// before returns the last checkpoint at or before pos, or else the oldest.
func (t *tail) before(pos int64) checkpoint {
	return t.last(func(c *checkpoint) bool { return c.pos <= pos })
}

// beforeLine returns the last checkpoint before a line, or else the oldest.
func (t *tail) beforeLine(line int) checkpoint {
	return t.last(func(c *checkpoint) bool { return c.line < line })
}

func (t *tail) last(early func(*checkpoint) bool) checkpoint {
	n := sort.Search(len(t.later), func(i int) bool { return !early(&t.later[i]) })
	if n == 0 {
		return t.oldest
	}
	return t.later[n-1]
}

// step returns the end of a moderate stretch from pos that splits nothing.
func (t *tail) step(pos int64) int64 {
	const stride = 32 << 10
	if t.end.pos <= pos+stride {
		return t.end.pos
	}
	if c := t.before(pos + stride); c.pos > pos {
		return c.pos
	}
	return t.end.pos
}

// read appends the output between two positions, which must be held, to buf.
func (t *tail) read(buf []byte, from, to int64) []byte {
	start, n := int(from%ringSize), int(to-from)
	first := min(n, len(t.ring)-start)
	return append(append(buf, t.ring[start:start+first]...), t.ring[:n-first]...)
}

// firstLine returns the number of the oldest retained line. That line may begin
// in the ring's surplus, so that no line of ordinary length is shown in part.
func (t *tail) firstLine() int {
	edge := max(0, t.end.pos-retained)
	c := t.before(edge)
	return c.line + bytes.Count(t.read(nil, c.pos, edge), []byte{'\n'})
}
