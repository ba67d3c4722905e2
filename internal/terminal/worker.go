package terminal

import (
	"fmt"
	"time"
)

const (
	// A program that asks faster than it can be answered loses the excess.
	maxQuestions = 1024
	maxReplies   = 64 << 10

	// Output slower than keepUpBytes in keepUpTime is no flood, and the grid
	// sees all of it. A status bar painted hours ago is then still on the screen.
	keepUpBytes = 256 << 10
	keepUpTime  = 50 * time.Millisecond
)

// chores is what Write leaves to a goroutine that lives only while there are any.
type chores struct {
	running   bool
	questions []question
	replies   []byte

	gridDue  bool
	pacedPos int64
	pacedAt  time.Time
}

// A question waits its turn even if its reply is known, because programs tell
// from the order of the replies which queries went unanswered.
type question struct {
	pos    int64
	reply  string
	cursor bool // reply is a format that takes the row and column
}

func (c *chores) full() bool {
	return len(c.questions) >= maxQuestions || len(c.replies) >= maxReplies
}

// keepUp has the grid brought up to date before what it lacks leaves the tail.
func (t *Terminal) keepUp() {
	c := &t.chores
	if c.pacedAt.IsZero() {
		c.pacedAt = time.Now()
	}
	if t.tail.end.pos-c.pacedPos < keepUpBytes {
		return
	}
	if time.Since(c.pacedAt) >= keepUpTime {
		c.gridDue = true
		t.startWorker()
	}
	c.pacedPos, c.pacedAt = t.tail.end.pos, time.Now()
}

func (t *Terminal) startWorker() {
	if !t.chores.running {
		t.chores.running = true
		t.worker.Go(t.work)
	}
}

func (t *Terminal) work() {
	for more := true; more; {
		t.display.Lock()
		t.settleQuestions()
		t.display.Unlock()

		t.mu.Lock()
		c := &t.chores
		replies, gridDue := c.replies, c.gridDue
		c.replies, c.gridDue = nil, false
		more = len(replies) > 0 || gridDue || len(c.questions) > 0
		c.running = more
		t.mu.Unlock()

		if len(replies) > 0 {
			t.answer(replies)
		}
		if gridDue {
			t.display.Lock()
			t.catchUp()
			t.display.Unlock()
		}
	}
}

// settleQuestions turns questions into replies. It returns a position that no
// open question precedes, so that the grid may advance to it. The caller holds
// the display.
func (t *Terminal) settleQuestions() int64 {
	t.mu.Lock()
	questions, end := t.chores.questions, t.tail.end.pos
	t.chores.questions = nil
	t.mu.Unlock()

	var replies []byte
	for _, q := range questions {
		if q.cursor {
			row, col := t.advance(q.pos).address()
			q.reply = fmt.Sprintf(q.reply, row, col)
		}
		replies = append(replies, q.reply...)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.chores.replies = append(t.chores.replies, replies...)
	return end
}
