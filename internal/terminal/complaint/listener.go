package complaint

import (
	"sync"
	"time"
)

// pace is how long complaints are gathered before they are passed on.
const pace = 200 * time.Millisecond

// A Listener passes complaints on while a command runs, and never holds up its output.
type Listener struct {
	// Explain is given each batch, by one goroutine at a time.
	Explain func(lines []string)

	explaining sync.Mutex

	mu      sync.Mutex
	scanner Scanner
	// timer is set while a batch is due.
	timer *time.Timer
}

// Scan looks through the next piece of output.
func (l *Listener) Scan(output []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.scanner.Scan(output) && l.timer == nil {
		l.timer = time.AfterFunc(pace, l.Flush)
	}
}

// Flush returns once all the complaints so far have been explained.
func (l *Listener) Flush() {
	l.explaining.Lock()
	defer l.explaining.Unlock()
	l.mu.Lock()
	if l.timer != nil {
		l.timer.Stop()
	}
	lines := l.scanner.Take()
	l.timer = nil
	l.mu.Unlock()
	if len(lines) > 0 {
		l.Explain(lines)
	}
}
