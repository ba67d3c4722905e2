package terminal

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"testing"
	"testing/synctest"
)

func next(t *testing.T, w *Watcher) string {
	t.Helper()
	p, err := w.Next(t.Context())
	if err != nil {
		t.Error(err)
	}
	return string(p)
}

// mirror plays everything that w sees on another terminal.
func mirror(t *testing.T, w *Watcher, on *Terminal) {
	defer on.Close()
	for {
		p, err := w.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil || len(p) > maxChunk {
			t.Errorf("%d bytes, error %v", len(p), err)
			return
		}
		on.Write(p)
	}
}

func TestWatcherRedrawsAndThenFollows(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		term := written(10, 2, "main\x1b[?1049h\x1b[Halt\x1b[3")
		w := term.Watch()
		replica := written(10, 2, next(t, w))
		equal(t, replica.Screen(), term.Screen())

		go func() {
			synctest.Wait()
			term.Write([]byte("1m\x1b[?1049l!"))
		}()
		replica.Write([]byte(next(t, w)))
		equal(t, picture(replica.Screen()), "main!| @0,5")

		ctx, cancel := context.WithTimeout(t.Context(), 1)
		defer cancel()
		_, err := w.Next(ctx)
		equal(t, err, context.DeadlineExceeded)
	})
}

func TestWatchersEndOnTheSameScreenHoweverSlow(t *testing.T) {
	term := New(20, 5, func([]byte) {})
	slow := term.Watch()
	replicas := []*Terminal{written(20, 5, next(t, slow)), New(20, 5, nil)}
	var group sync.WaitGroup
	group.Go(func() { mirror(t, term.Watch(), replicas[1]) })
	for n := range 50 {
		flood(term, fmt.Sprintf("\x1b[3%dm世界 %d\r\n", n%8, n), 1)
		term.Write([]byte("\x1b[6n"))
	}
	term.Close()
	mirror(t, slow, replicas[0])
	group.Wait()
	for _, replica := range replicas {
		equal(t, replica.Screen(), term.Screen())
	}
}
