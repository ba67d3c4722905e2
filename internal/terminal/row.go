package terminal

import "slices"

type cell struct {
	glyph glyph
	style style
}

// A row stores cells only as far as it was written to, which makes scrolling
// and clearing cheap, and a screen of short lines small.
type row struct {
	cells []cell
	rest  colour // the background beyond cells
}

func blank(background colour) cell { return cell{space, style{bg: background}} }

func newRows(n int) []*row {
	rows := make([]*row, n)
	for i := range rows {
		rows[i] = new(row)
	}
	return rows
}

func clearRows(rows []*row, background colour) {
	for _, r := range rows {
		r.cells, r.rest = r.cells[:0], background
	}
}

func (r *row) extend(n int) {
	for len(r.cells) < n {
		r.cells = append(r.cells, blank(r.rest))
	}
}

// split blanks a wide character that lies on both sides of the left edge of column x.
func (r *row) split(x int) {
	if x < len(r.cells) && r.cells[x].glyph.covered() {
		r.cells[x-1].glyph, r.cells[x].glyph = space, space
	}
}

func (r *row) truncate(n int) {
	r.split(n)
	r.cells = r.cells[:min(n, len(r.cells))]
}

func (r *row) put(x int, c cell, width int) {
	if x == len(r.cells) && width == 1 {
		r.cells = append(r.cells, c)
		return
	}
	r.extend(x + width)
	r.split(x)
	r.split(x + width)
	r.cells[x] = c
	if width == 2 {
		r.cells[x+1] = cell{style: c.style}
	}
}

// start returns the column where the character that covers column x starts.
func (r *row) start(x int) int {
	r.extend(x + 1)
	return choose(r.cells[x].glyph.covered(), x-1, x)
}

func (r *row) erase(from, to int, background colour) {
	r.extend(to)
	r.split(from)
	r.split(to)
	for x := from; x < to; x++ {
		r.cells[x] = blank(background)
	}
}

func (r *row) eraseFrom(x int, background colour) {
	if background != r.rest {
		r.extend(x)
	}
	r.truncate(x)
	r.rest = background
}

func (r *row) insert(x, n, cols int, background colour) {
	r.extend(x)
	r.split(x)
	r.truncate(cols - n)
	end := len(r.cells)
	r.extend(end + n)
	copy(r.cells[x+n:], r.cells[x:end])
	for i := range n {
		r.cells[x+i] = blank(background)
	}
}

func (r *row) remove(x, n, cols int, background colour) {
	r.extend(x + n)
	r.split(x)
	r.split(x + n)
	r.cells = slices.Delete(r.cells, x, x+n)
	r.eraseFrom(cols-n, background)
}
