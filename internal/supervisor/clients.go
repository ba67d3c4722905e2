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

var waitingOps = []string{api.OpWait, api.OpAttach, api.OpTool, api.OpHost}

// clients are the open connections.
type clients struct {
	serving sync.WaitGroup

	mu       sync.Mutex
	all      map[*client]*list.Element // to its place among the silent, if it has one
	silent   list.List
	waiting  int
	lastSeen time.Time
	quiet    *time.Timer
}

func (cs *clients) add(c *client) {
	cs.serving.Add(1)
	cs.mu.Lock()
	defer cs.mu.Unlock()
	if cs.all == nil {
		cs.all, cs.quiet = map[*client]*list.Element{}, time.AfterFunc(quietSpell, trimHeap)
	}
	if cs.silent.Len() >= maxSilent {
		oldest, _ := cs.silent.Remove(cs.silent.Front()).(*client)
		_ = oldest.socket.Close()
	}
	cs.all[c] = cs.silent.PushBack(c)
}

func (cs *clients) spoke(c *client, limit int) error {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	waits, alike := slices.Contains(waitingOps, c.op), len(cs.all)-cs.silent.Len()-cs.waiting
	if waits {
		alike = cs.waiting
	}
	if alike >= limit {
		return errors.New("too many connections are open")
	}
	cs.silent.Remove(cs.all[c])
	if c.waits = waits; waits {
		cs.waiting++
	}
	return nil
}

func (cs *clients) remove(c *client) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	cs.silent.Remove(cs.all[c])
	delete(cs.all, c)
	if c.waits {
		cs.waiting--
	}
	cs.lastSeen = time.Now()
	cs.quiet.Reset(quietSpell)
	cs.serving.Done()
}

func (cs *clients) idleFor(d time.Duration) bool {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	return len(cs.all) == 0 && time.Since(cs.lastSeen) >= d
}

// dismiss gives the clients a moment to read their last frames.
func (cs *clients) dismiss() {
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
