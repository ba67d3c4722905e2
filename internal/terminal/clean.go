package terminal

import (
	"bytes"
	"slices"
)

// A glyph is many times larger than its text, so the start of a line that gets
// this long is turned into text, and cannot be edited any more.
const maxEditable = 16 << 10

// A cleaner turns one line of output into the text that a person would have
// seen. Its work is linear in the output, whatever the counts in it.
type cleaner struct {
	cols   int
	glyphs []glyph
	x      int
	// margin is where the cursor's row begins. What lies before it was written
	// on other rows, and cannot be edited any more.
	margin      int
	overwritten bool
	saved       savedPlace
	// buf begins with the text that precedes glyphs, which has frozen bytes.
	buf    []byte
	frozen int
}

type savedPlace struct {
	valid             bool // the cursor was saved in this line
	x, margin, length int
}

// finish takes the rest of the line, without its line feed, and starts a new
// one. The text is valid until the next call of any method.
func (c *cleaner) finish(p []byte) []byte {
	if text := bytes.TrimSuffix(p, []byte{'\r'}); len(c.glyphs) == 0 && c.x == 0 && c.frozen == 0 && isPlain(text) {
		return text
	}
	interpret(c, p)
	text := c.text()
	c.reset()
	return text
}

func isPlain(p []byte) bool {
	for _, b := range p {
		if (b < ' ' || b >= del) && b != '\t' {
			return false
		}
	}
	return true
}

func (c *cleaner) reset() { *c = cleaner{cols: c.cols, glyphs: c.glyphs[:0], buf: c.buf} }

// text leaves out blanks that only rubbed something out, but not a prompt's.
func (c *cleaner) text() []byte {
	end := len(c.glyphs)
	for c.overwritten && end > c.x && c.glyphs[end-1] == space {
		end--
	}
	return c.spell(end)
}

// spell returns the text of the line up to a column.
func (c *cleaner) spell(end int) []byte {
	c.buf = c.buf[:c.frozen]
	for i := range end {
		c.buf = c.glyphs[i].appendTo(c.buf)
	}
	return c.buf
}

// keepLast forgets all but the last n columns.
func (c *cleaner) keepLast(n int) {
	c.frozen = 0
	if cut := len(c.glyphs) - n; cut > 0 {
		c.split(cut)
		c.drop(cut)
	}
}

func (c *cleaner) freeze() {
	cut := maxEditable / 2
	if c.glyphs[cut].covered() {
		cut--
	}
	c.frozen = len(c.spell(cut))
	c.drop(cut)
}

func (c *cleaner) drop(columns int) {
	c.glyphs = slices.Delete(c.glyphs, 0, columns)
	c.x, c.margin = max(0, c.x-columns), max(0, c.margin-columns)
	c.saved.valid = false
}

func (c *cleaner) print(r rune, width int) {
	if len(c.glyphs) >= maxEditable {
		c.freeze()
	}
	switch {
	case width == 1 && c.x == len(c.glyphs):
		c.glyphs = append(c.glyphs, glyph{r})
	case width > 0:
		c.overwritten = c.overwritten || c.x < len(c.glyphs)
		c.extend(c.x + width)
		c.split(c.x)
		c.split(c.x + width)
		c.glyphs[c.x+width-1] = glyph{}
		c.glyphs[c.x] = glyph{r}
	case c.x > 0 && c.x <= len(c.glyphs):
		c.glyphs[c.x-choose(c.glyphs[c.x-1].covered(), 2, 1)].combine(r)
	}
	c.x += width
}

func (c *cleaner) control(b byte) {
	switch b {
	case '\b':
		c.moveTo(c.x - 1)
	case '\t':
		c.print('\t', 1)
	case '\r':
		// Readline forces a wrap by writing one column too many and returning.
		if c.x-c.margin == c.cols+1 {
			c.margin += c.cols
		}
		c.x = c.margin
	case '\v', '\f':
		c.changeRow()
	}
}

func (c *cleaner) execute(s *sequence) {
	if s.kind == escape && s.intermediate == 0 {
		c.escape(s.final)
	}
	if !s.plain() {
		return
	}
	switch n := s.count(0); s.final {
	case 'C', 'a':
		c.moveTo(c.x + n)
	case 'D':
		c.moveTo(c.x - n)
	case 'G', '`':
		c.moveTo(c.margin + n - 1)
	case 'A', 'B', 'E', 'F', 'H', 'd', 'e', 'f':
		c.changeRow()
	case 'J', 'K':
		c.eraseLine(s.param(0))
	case '@', 'P', 'X':
		c.edit(s.final, n)
	case 'b':
		c.repeat(n)
	case 's':
		c.save()
	case 'u':
		c.restore()
	}
}

func (c *cleaner) escape(final byte) {
	switch final {
	case 'D', 'E', 'M':
		c.changeRow()
	case '7':
		c.save()
	case '8':
		c.restore()
	}
}

func (c *cleaner) repeat(n int) {
	if c.x == 0 || c.x > len(c.glyphs) || c.glyphs[c.x-1].covered() {
		return
	}
	for r := c.glyphs[c.x-1][0]; n > 0 && c.x < maxCols; n-- {
		c.print(r, 1)
	}
}

func (c *cleaner) save() { c.saved = savedPlace{true, c.x, c.margin, len(c.glyphs)} }

// restore drops what was appended from other rows meanwhile, such as a status bar.
func (c *cleaner) restore() {
	if !c.saved.valid {
		c.changeRow()
		return
	}
	if c.margin != c.saved.margin {
		c.truncate(c.saved.length)
	}
	c.margin = min(c.saved.margin, len(c.glyphs)+1)
	c.moveTo(c.saved.x)
}

// moveTo leaves a gap of at most one column in a line longer than any screen.
func (c *cleaner) moveTo(x int) { c.x = clamp(x, c.margin, max(maxCols, len(c.glyphs)+1)) }

// changeRow sets what follows apart by a blank, as only a line feed starts a line.
func (c *cleaner) changeRow() {
	c.margin = len(c.glyphs)
	if c.margin > 0 && c.glyphs[c.margin-1] != space {
		c.margin++
	}
	c.x = c.margin
}

func (c *cleaner) eraseLine(part int) {
	switch part {
	case 0:
		c.truncate(c.x)
	case 1:
		c.blank(max(c.margin, c.x-maxCols), c.x+1)
	case 2:
		c.truncate(c.margin)
		c.moveTo(c.x)
	}
}

// edit inserts, deletes or erases n characters at the cursor.
func (c *cleaner) edit(final byte, n int) {
	rest := len(c.glyphs) - c.x
	if rest <= 0 || rest > maxCols {
		return
	}
	switch final {
	case '@':
		c.split(c.x)
		n = clamp(maxCols-len(c.glyphs), 1, n)
		c.glyphs = slices.Insert(c.glyphs, c.x, slices.Repeat([]glyph{space}, n)...)
	case 'P':
		c.blank(c.x, c.x+n)
		c.glyphs = slices.Delete(c.glyphs, c.x, c.x+min(n, rest))
	case 'X':
		c.blank(c.x, c.x+n)
	}
}

func (c *cleaner) blank(from, to int) {
	c.split(from)
	c.split(to)
	for x := from; x < min(to, len(c.glyphs)); x++ {
		c.glyphs[x], c.overwritten = space, true
	}
}

func (c *cleaner) truncate(n int) {
	c.split(n)
	c.glyphs = c.glyphs[:min(n, len(c.glyphs))]
}

func (c *cleaner) extend(n int) {
	for len(c.glyphs) < n {
		c.glyphs = append(c.glyphs, space)
	}
}

// split blanks a wide character that lies on both sides of the left edge of column x.
func (c *cleaner) split(x int) {
	if x < len(c.glyphs) && c.glyphs[x].covered() {
		c.glyphs[x-1], c.glyphs[x] = space, space
	}
}
