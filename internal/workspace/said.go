package workspace

import (
	"sync"
	"time"
)

// maxSaid bounds what a tenant remembers.
const maxSaid = 1024

// said has what a tenant's sessions have been told, and when.
type said struct {
	mu sync.Mutex
	at map[string]time.Time
}

// IsNews reports whether no session of the tenant has been told this within that time, and
// takes it for told now.
func (l *Lease) IsNews(topic string, within time.Duration) bool {
	s := l.said
	s.mu.Lock()
	defer s.mu.Unlock()
	if at, known := s.at[topic]; known && time.Since(at) < within {
		return false
	}
	if s.at == nil || len(s.at) >= maxSaid {
		s.at = map[string]time.Time{}
	}
	s.at[topic] = time.Now()
	return true
}
