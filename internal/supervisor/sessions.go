package supervisor

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// maxEnded bounds the background sessions that are kept after their exit.
const maxEnded = 64

var errSessionLimit = errors.New("session limit reached")

// sessions are those that run, and the ended ones whose output is kept.
type sessions struct {
	// live counts the slots that are taken, for the shutdown to wait on.
	live sync.WaitGroup

	mu      sync.Mutex
	closing bool
	slots   int
	byID    map[string]*session
	ended   []*session // the oldest first
}

// reserve takes a slot, which finish or unreserve gives back.
func (ss *sessions) reserve(limit int) error {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.closing {
		return errShuttingDown
	}
	if ss.slots >= limit {
		return errSessionLimit
	}
	ss.slots++
	ss.live.Add(1)
	return nil
}

func (ss *sessions) unreserve() {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.slots--
	ss.live.Done()
}

// add gives the session its ID, and reports whether it missed stopAll.
func (ss *sessions) add(n *session) (closing bool) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if ss.byID == nil {
		ss.byID = map[string]*session{}
	}
	for n.id == "" || ss.byID[n.id] != nil {
		var random [4]byte
		_, _ = rand.Read(random[:]) // never fails
		n.id = "pty_" + hex.EncodeToString(random[:])
	}
	ss.byID[n.id] = n
	return ss.closing
}

// finish frees the slot before anyone hears of the end, so that a client which
// has just read an exit can start the next session.
func (ss *sessions) finish(n *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.slots--
	if n.held {
		delete(ss.byID, n.id)
	} else if ss.byID[n.id] == n {
		ss.ended = append(ss.ended, n)
	}
	if len(ss.ended) > maxEnded {
		ss.drop(ss.ended[0])
	}
	close(n.ended)
	ss.live.Done()
}

// forget makes the session's ID unknown.
func (ss *sessions) forget(n *session) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	ss.drop(n)
}

func (ss *sessions) drop(n *session) {
	delete(ss.byID, n.id)
	ss.ended = slices.DeleteFunc(ss.ended, func(other *session) bool { return other == n })
}

func (ss *sessions) find(id string) (*session, error) {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	if n := ss.byID[id]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("session %.40q not found; `opty ls` lists them", id)
}

// all returns the sessions, the oldest first.
func (ss *sessions) all() []*session {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return slices.SortedFunc(maps.Values(ss.byID), func(a, b *session) int { return a.caller.received.Compare(b.caller.received) })
}

func (ss *sessions) running() int {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.slots
}

// idleFor reports whether nothing runs, and all retained output is that old.
func (ss *sessions) idleFor(d time.Duration) bool {
	ss.mu.Lock()
	defer ss.mu.Unlock()
	return ss.slots == 0 && (len(ss.ended) == 0 || time.Since(ss.ended[len(ss.ended)-1].endedAt) >= d)
}

// stopAll refuses new sessions, stops the others and waits for their end.
func (ss *sessions) stopAll() {
	ss.mu.Lock()
	ss.closing = true
	ss.mu.Unlock()
	for _, n := range ss.all() {
		n.stopBecause("the supervisor is shutting down")
	}
	ss.live.Wait()
}
