package supervisor

import (
	"container/list"
	"errors"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/api"
)

const (
	// maxSilent bounds the connections that have not made a request. The oldest
	// makes room, so a flood cannot keep a prompt client out.
	maxSilent = 1024
	// maxWaiting bounds the other connections, beyond one for each session. Those
	// that can wait for ever count apart, so that they cannot keep out the rest.
	maxWaiting = 1024
)

var waitingOps = []string{api.OpWait, api.OpHints, api.OpAttach, api.OpTool, api.OpRegister}

// connections are those that are open.
type connections struct {
	serving sync.WaitGroup

	mu       sync.Mutex
	all      map[*connection]*list.Element // to its place among the silent, if it has one
	silent   list.List
	waiting  map[*connection]bool
	lastSeen time.Time
	quiet    *time.Timer
}

func (cs *connections) add(c *connection) {
	cs.serving.Add(1)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.all == nil {
		cs.all, cs.waiting, cs.quiet = map[*connection]*list.Element{}, map[*connection]bool{}, time.AfterFunc(quietSpell, trimHeap)
	}
	if cs.silent.Len() >= maxSilent {
		oldest, _ := cs.silent.Remove(cs.silent.Front()).(*connection)
		_ = oldest.socket.Close()
	}
	cs.all[c] = cs.silent.PushBack(c)
}

// spoke counts a connection that has made its request, unless its kind is at the limit.
func (cs *connections) spoke(c *connection, limit int) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	waits, alike := slices.Contains(waitingOps, c.op), len(cs.all)-cs.silent.Len()-len(cs.waiting)
	if waits {
		alike = len(cs.waiting)
	}
	if alike >= limit {
		return errors.New("too many connections are open")
	}
	cs.silent.Remove(cs.all[c])
	if waits {
		cs.waiting[c] = true
	}
	return nil
}

func (cs *connections) remove(c *connection) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.silent.Remove(cs.all[c])
	delete(cs.all, c)
	delete(cs.waiting, c)
	cs.lastSeen = time.Now()
	cs.quiet.Reset(quietSpell)
	cs.serving.Done()
}

// trimSoon is for work that no connection's end may follow.
func (cs *connections) trimSoon() {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.quiet.Reset(quietSpell)
}

func (cs *connections) idleFor(d time.Duration) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.all) == 0 && time.Since(cs.lastSeen) >= d
}

// dismiss gives the clients a moment to read their last frames.
func (cs *connections) dismiss() {
	cutOff := time.AfterFunc(lingerTimeout, func() {
		cs.mu.Lock()
		defer cs.mu.Unlock()
		for c := range cs.all {
			_ = c.socket.Close()
		}
	})
	defer cutOff.Stop()
	cs.serving.Wait()
}
