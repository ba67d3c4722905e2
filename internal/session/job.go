package session

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// A Job is a client that stops when its command does, so that the user's shell sees a
// stopped job.
type Job interface {
	// Stop tells the client which signal has stopped the command. The client then stops
	// itself, and once it runs again it has Resume called.
	Stop(signal unix.Signal)
	// Wake continues the client's process, and reports false if the client is gone.
	Wake() bool
}

// stops follows whether the command's main process is stopped.
type stops struct {
	// resumed has a value once the job runs again.
	resumed chan struct{}

	mu     sync.Mutex
	signal unix.Signal // 0 while it runs
	// changed is closed when that changes, and then replaced.
	changed chan struct{}
}

func newStops() *stops { return &stops{resumed: make(chan struct{}, 1), changed: make(chan struct{})} }

func (s *stops) set(signal unix.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	close(s.changed)
	s.signal, s.changed = signal, make(chan struct{})
}

func (s *stops) get() (signal unix.Signal, changed <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.signal, s.changed
}

// Mirror keeps a job stopped while the command is, and continues either when the other
// continues. It returns once the session has ended and the job runs.
func (s *Session) Mirror(job Job) {
	for !s.HasEnded() {
		signal, changed := s.stops.get()
		if signal != 0 {
			job.Stop(signal)
			select {
			case <-s.stops.resumed: // by fg or bg
				s.lease.Launcher.Signal(unix.SIGCONT)
			case <-changed:
				s.wake(job)
			case <-s.ended:
				s.wake(job)
			}
		}
		select {
		case <-changed:
		case <-s.ended:
		}
	}
}

// wake tries until the job answers. A SIGCONT is lost if the job has yet to stop itself.
func (s *Session) wake(job Job) {
	const firstPause, longestPause = 10 * time.Millisecond, 500 * time.Millisecond
	for pause := firstPause; job.Wake(); pause = min(2*pause, longestPause) {
		select {
		case <-s.stops.resumed:
			return
		case <-time.After(pause):
		}
	}
}

// Resume says that the session's job runs again.
func (s *Session) Resume() {
	select {
	case s.stops.resumed <- struct{}{}:
	default:
	}
}
