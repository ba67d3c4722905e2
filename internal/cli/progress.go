package cli

import (
	"fmt"
	"os"
	"sync"
	"time"

	"golang.org/x/term"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/client/relay"
)

const (
	progressDelay, progressInterval = 400 * time.Millisecond, 100 * time.Millisecond
	clearLine                       = "\r\x1b[K"
)

// showProgress says on a terminal how far the checkpoint is that a launch waits for, until stop is called.
func showProgress(dir *os.File, scope api.Scope) (stop func()) {
	if !term.IsTerminal(2) {
		return func() {}
	}
	var mu sync.Mutex
	var shown, stopped bool
	var timer *time.Timer
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(progressDelay, func() {
		var p api.Progress
		err := client.Request{Op: api.OpProgress, Params: scope, Dir: dir}.Call(&p)
		mu.Lock()
		defer mu.Unlock()
		if stopped || err != nil { // an older supervisor does not know this
			return
		}
		if timer.Reset(progressInterval); !p.Busy || relay.InBackground(2) {
			return
		}
		if shown = true; p.Unsaved == 0 {
			fmt.Fprintf(os.Stderr, "%sopty: saving the project for undo: found %d files", clearLine, p.Found)
		} else {
			fmt.Fprintf(os.Stderr, "%sopty: saving the project for undo: %d of %d files", clearLine, p.Saved, p.Unsaved)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		if stopped = true; shown {
			fmt.Fprint(os.Stderr, clearLine)
		}
		timer.Stop()
	}
}
