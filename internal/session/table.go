package session

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/api"
)

// maxEnded bounds the background sessions that are kept after their exit.
const maxEnded = 64

// ErrLimit refuses a launch for lack of a slot.
var ErrLimit = errors.New(api.LimitReached)

// ErrShuttingDown refuses a launch that comes too late.
var ErrShuttingDown = errors.New("the supervisor is shutting down")

// A table holds the sessions that run, and the ended ones whose output is kept.
type table struct {
	// occupied counts the slots that are taken, for Close to wait on.
	occupied sync.WaitGroup

	mu      sync.Mutex
	closing bool
	// slots are the sessions from the beginning of their launch to their exit record.
	slots map[*Session]bool
	byID  map[string]*Session
	ended []*Session // the oldest first
}

// reserve takes a slot, which finish or unreserve gives back.
func (t *table) reserve(s *Session, limit int) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closing {
		return ErrShuttingDown
	}
	if len(t.slots) >= limit {
		return ErrLimit
	}
	t.slots[s] = true
	t.occupied.Add(1)
	return nil
}

func (t *table) unreserve(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.slots, s)
	t.occupied.Done()
}

// add gives the session its ID.
func (t *table) add(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s.ID == "" || t.byID[s.ID] != nil {
		var random [4]byte
		_, _ = rand.Read(random[:]) // never fails
		s.ID = "pty_" + hex.EncodeToString(random[:])
	}
	t.byID[s.ID] = s
}

// idOf is for a command that may be quicker than add.
func (t *table) idOf(s *Session) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return s.ID
}

// finish frees the slot before anyone hears of the end, so that a client which
// has just read an exit can start the next session.
func (t *table) finish(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.slots, s)
	if s.request.Attached {
		delete(t.byID, s.ID)
	} else if t.byID[s.ID] == s {
		t.ended = append(t.ended, s)
	}
	if len(t.ended) > maxEnded {
		t.drop(t.ended[0])
	}
	close(s.ended)
	t.occupied.Done()
}

// closeSlots refuses further reservations, and returns the sessions that have one.
func (t *table) closeSlots() []*Session {
	t.mu.Lock()
	t.closing = true
	t.mu.Unlock()
	return t.occupants()
}

func (t *table) occupants() []*Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Collect(maps.Keys(t.slots))
}

// Forget makes the session's ID unknown.
func (t *table) Forget(s *Session) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(s)
}

func (t *table) drop(s *Session) {
	delete(t.byID, s.ID)
	t.ended = slices.DeleteFunc(t.ended, func(other *Session) bool { return other == s })
}

// Knows reports whether the session can still be found by its ID.
func (t *table) Knows(s *Session) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[s.ID] == s
}

// Find returns the session with that ID.
func (t *table) Find(id string) (*Session, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.byID[id]; s != nil {
		return s, nil
	}
	return nil, fmt.Errorf("session %.40q not found; `opty ls` lists them", id)
}

// All returns the sessions, the oldest first.
func (t *table) All() []*Session {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.byID), CompareAge)
}

// CompareAge orders sessions by the time of their requests.
func CompareAge(a, b *Session) int { return a.request.Received.Compare(b.request.Received) }

// Running returns how many slots are taken.
func (t *table) Running() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.slots)
}

// IdleFor reports whether nothing runs, and all retained output is that old.
func (t *table) IdleFor(d time.Duration) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.slots) == 0 && (len(t.ended) == 0 || time.Since(t.ended[len(t.ended)-1].endedAt) >= d)
}
