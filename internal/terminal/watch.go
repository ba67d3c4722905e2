package terminal

import (
	"context"
	"io"
)

const maxChunk = 32 << 10

// A Watcher follows a terminal on behalf of a real one. It is for one goroutine,
// and holds nothing that needs closing.
type Watcher struct {
	t       *Terminal
	started bool
	pos     int64
	ready   []byte
}

// Watch returns a Watcher that starts at its first call of Next.
func (t *Terminal) Watch() *Watcher { return &Watcher{t: t} }

// Next returns up to 32 KiB for the caller to keep: first a redraw of the
// screen, then the output as it comes, less queries. A watcher that falls out
// of the tail skips ahead with a new redraw. After Close and the last output,
// the error is io.EOF.
func (w *Watcher) Next(ctx context.Context) ([]byte, error) {
	for len(w.ready) == 0 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		if err := w.fill(ctx); err != nil {
			return nil, err
		}
	}
	n := min(len(w.ready), maxChunk)
	p := w.ready[:n:n]
	w.ready = w.ready[n:]
	return p, nil
}

// fill fetches what is due, or waits until something may be.
func (w *Watcher) fill(ctx context.Context) error {
	t := w.t
	t.mu.Lock()
	switch {
	case !w.started || !t.tail.holds(w.pos):
		t.mu.Unlock()
		w.redraw()
	case w.pos < t.tail.end.pos:
		to := t.tail.step(w.pos)
		w.ready, w.pos = t.tail.read(nil, w.pos, to), to
		t.mu.Unlock()
	case t.closed:
		t.mu.Unlock()
		return io.EOF
	default:
		changed := t.nextChange()
		t.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return nil
}

func (w *Watcher) redraw() {
	w.t.display.Lock()
	defer w.t.display.Unlock()
	w.ready = w.t.catchUp().redraw(!w.started)
	w.started, w.pos = true, w.t.display.pos
}
