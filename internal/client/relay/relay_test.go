package relay

import (
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/wire"
)

func TestOnlyAStallSoonAfterASignalEndsTheRelay(t *testing.T) {
	for delay, want := range map[time.Duration]error{0: Interrupted{unix.SIGHUP}, time.Minute: nil} {
		synctest.Test(t, func(t *testing.T) {
			signals, over := make(chan os.Signal, 1), make(chan struct{})
			signals <- unix.SIGHUP
			_, err := attend(signals, func(unix.Signal) {}, func() (wire.Exit, error) {
				defer close(over)
				time.Sleep(delay)
				defer writing()()
				time.Sleep(time.Minute)
				return wire.Exit{}, nil
			})
			if <-over; !errors.Is(err, want) {
				t.Errorf("a stall after %v gave %v, want %v", delay, err, want)
			}
		})
	}
}

func FuzzAlternateScreen(f *testing.F) {
	f.Add([]byte("a\x1b[?25;1049hb\x1b[?47l"), uint8(5))
	f.Fuzz(func(t *testing.T, output []byte, size uint8) {
		var whole, pieces screen
		whole.follow(output)
		for piece := range slices.Chunk(output, int(size)+1) {
			pieces.follow(piece)
		}
		if whole.leave() != pieces.leave() {
			t.Fatalf("%q at once, and %q in pieces", whole.leave(), pieces.leave())
		}
		if whole.follow([]byte(whole.leave())); whole.leave() != "" {
			t.Fatal("leaving did not leave")
		}
	})
}
