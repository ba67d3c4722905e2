package client

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrStalled is wrapped by the error for a request whose time limit ran out while the
// supervisor was not answering.
var ErrStalled = errors.New("the time limit ran out")

const (
	firstLook   = 500 * time.Millisecond
	slowestLook = 30 * time.Second
	// probeTimeout is how long even a busy supervisor can take to accept a connection.
	probeTimeout = 3 * time.Second
)

// A watchdog tells a request that takes long from a supervisor that has stopped. It looks
// until the first reply, and again once the request's time limit has passed.
type watchdog struct {
	mu       sync.Mutex
	timer    *time.Timer
	began    time.Time
	limit    time.Duration
	answered bool
	warned   bool
	// err is set when it has given up, and closed when there is nothing more to watch.
	err    error
	closed bool
}

// WatchLimit watches a session for which no reply is due, from its time limit on.
func (c *Conn) WatchLimit(limit time.Duration) {
	_ = c.watchdog.heard()
	c.watch(limit)
}

// watch starts the watchdog. A limit of 0 means none.
func (c *Conn) watch(limit time.Duration) {
	w := &c.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.timer == nil {
		w.began, w.limit, w.timer = time.Now(), limit, time.AfterFunc(firstLook, c.look)
	}
}

func (c *Conn) look() {
	w := &c.watchdog
	var cause string
	if w.isDue() {
		cause = c.diagnose()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	waited := time.Since(w.began)
	left := w.limit - waited
	switch {
	case w.closed, w.answered && w.limit == 0:
		return
	case cause != "" && w.limit > 0 && left <= 0:
		w.err = fmt.Errorf("%w, and %s", ErrStalled, cause)
		c.shutDown(unix.SHUT_RDWR)
		return
	case cause != "" && !w.warned && !w.answered:
		w.warned = true
		fmt.Fprintln(os.Stderr, "opty: still waiting, because", cause)
	}
	pause := min(max(waited/2, firstLook), slowestLook)
	if left > 0 && (w.answered || left < pause) {
		pause = left
	}
	w.timer.Reset(pause)
}

func (w *watchdog) isDue() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.answered || w.limit > 0 && time.Since(w.began) >= w.limit
}

// heard notes that a read has returned, and returns the error if the watchdog made it do so.
func (w *watchdog) heard() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.answered = true
	return w.err
}

// StopWatching is for a connection that should outlast any stall.
func (c *Conn) StopWatching() {
	w := &c.watchdog
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed = true; w.timer != nil {
		w.timer.Stop()
	}
}

// diagnose returns "" if the supervisor is at work, and otherwise the cause and the fix.
func (c *Conn) diagnose() string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.pid))
	if strings.HasPrefix(string(stat[strings.LastIndexByte(string(stat), ')')+1:]), " T") {
		return fmt.Sprintf("the supervisor (process %d) is stopped and does not answer. To continue it, run: kill -CONT %[1]d", c.pid)
	}
	var address unix.Sockaddr
	raw, _ := c.file.SyscallConn()
	if _ = raw.Control(func(fd uintptr) { address, _ = unix.Getpeername(int(fd)) }); address == nil || accepts(address) {
		return ""
	}
	return fmt.Sprintf("the supervisor (process %d) does not answer. If it is stuck, kill it or restart its service; that ends its sessions", c.pid)
}

// accepts makes a connection that says nothing, which a supervisor closes at once. In
// doubt it reports true.
func accepts(address unix.Sockaddr) bool {
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		return true
	}
	probe := os.NewFile(uintptr(fd), "probe")
	defer probe.Close()
	if err := unix.Connect(fd, address); err != nil {
		return !errors.Is(err, unix.EAGAIN) // its queue is full
	}
	_ = unix.Shutdown(fd, unix.SHUT_WR)
	_ = probe.SetReadDeadline(time.Now().Add(probeTimeout))
	_, err = probe.Read(make([]byte, 1))
	return !errors.Is(err, os.ErrDeadlineExceeded)
}
