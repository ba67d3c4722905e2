package route

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// An execServer is a `codex exec-server` on pipes.
type execServer struct {
	cmd   *exec.Cmd
	input io.WriteCloser
	ended chan struct{}

	mu sync.Mutex
	// pending has the IDs of the requests that wait for a reply. It is nil once the server has ended.
	pending map[string]bool
}

// startServer returns once the server has answered initialize, with that answer.
func (c *connection) startServer(cmd *exec.Cmd, initialize json.RawMessage) (*execServer, settings, error) {
	s := &execServer{cmd: cmd, ended: make(chan struct{}), pending: map[string]bool{}}
	var complaints tail
	// In a session of its own, the terminal's Ctrl-C does not reach it.
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr, cmd.WaitDelay = c.run.dir, &complaints, &syscall.SysProcAttr{Setsid: true}, time.Second
	s.input, _ = cmd.StdinPipe()
	output, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return nil, nil, err
	}
	lines := bufio.NewScanner(output)
	lines.Buffer(nil, maxMessageBytes)
	var first struct{ Result settings }
	_ = json.NewEncoder(s.input).Encode(message{ID: json.RawMessage("0"), Method: "initialize", Params: initialize})
	if !lines.Scan() || json.Unmarshal(lines.Bytes(), &first) != nil || first.Result == nil {
		_, _ = s.input.Close(), cmd.Wait()
		return nil, nil, fmt.Errorf("the exec-server did not start: %s%s", lines.Bytes(), complaints)
	}
	go func() {
		for lines.Scan() {
			if m := s.admit(lines.Bytes(), s.cmd.Path == c.run.pass.Opty); m != nil {
				c.reply(m)
			}
		}
		_, _ = s.input.Close(), cmd.Wait()
		s.mu.Lock()
		defer s.mu.Unlock()
		for id := range s.pending {
			c.refuse(json.RawMessage(id), fmt.Errorf("the exec-server has ended: %s", complaints))
		}
		s.pending = nil
		close(s.ended)
	}()
	return s, first.Result, nil
}

// admit keeps a server in a session, which commands can tamper with, from speaking for the outer one.
// It returns the message to pass on, or nil. Codex must get that and not the line, which can have a key twice.
func (s *execServer) admit(line []byte, isInner bool) (m map[string]json.RawMessage) {
	// A struct would also take "Method" for "method", and Codex does not.
	if json.Unmarshal(line, &m) != nil {
		return nil
	}
	if m["method"] != nil {
		var method string
		if json.Unmarshal(m["method"], &method) != nil || m["id"] != nil || isInner && strings.HasPrefix(method, "process/") {
			return nil
		}
		return m
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.pending[string(m["id"])] {
		return nil
	}
	delete(s.pending, string(m["id"]))
	return m
}

func (s *execServer) send(m message) error {
	s.mu.Lock()
	ended := s.pending == nil
	if !ended && m.ID != nil {
		s.pending[string(m.ID)] = true
	}
	s.mu.Unlock()
	if ended {
		return io.ErrClosedPipe
	}
	_ = json.NewEncoder(s.input).Encode(m) // if the server has just ended, its reader answers
	return nil
}

func (s *execServer) hasEnded() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.pending == nil
}

// stop may be called on nil. A server ends its processes when its input ends.
func (s *execServer) stop() {
	if s == nil {
		return
	}
	_ = s.input.Close()
	select {
	case <-s.ended:
	case <-time.After(2 * time.Second):
		_ = unix.Kill(-s.cmd.Process.Pid, unix.SIGKILL)
	}
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(data []byte) (int, error) {
	*t = append(*t, data...)
	*t = (*t)[max(len(*t)-2000, 0):]
	return len(data), nil
}
