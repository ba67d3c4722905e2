package relay

import (
	"errors"
	"fmt"
	"os/signal"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/terminal/clipboard"
	"opencode-pty-supervisor/internal/terminal/modes"
	"opencode-pty-supervisor/wire"
)

// ErrDetached means that the person left a session that goes on.
var ErrDetached = errors.New("detached")

// A Terminal relays a session that has one.
type Terminal struct {
	Conn *client.Conn
	ID   string
	// Size is what the session was told that our terminal measures.
	Size wire.Resize
	// Clipboard lets the session write to the person's clipboard.
	Clipboard bool
	Hints     *Hints
	// DetachKey is set for a visitor, who leaves with that key, at the end of input
	// or on a signal. Otherwise those go to the command.
	DetachKey byte
	ReadOnly  bool
	// Job says that the session was started with job control.
	Job bool

	resizing sync.Mutex
	detached atomic.Bool
	filter   clipboard.Filter

	mu       sync.Mutex
	cooked   *term.State // set while the terminal is raw
	finished bool
}

// Size returns the size of our terminal, or zero if there is none.
func Size() wire.Resize {
	for _, fd := range []int{stdout, stdin} {
		if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil {
			return wire.Resize{Cols: size.Col, Rows: size.Row}
		}
	}
	return wire.Resize{}
}

// Run relays until the session ends, and leaves our terminal as it found it.
func (t *Terminal) Run() (wire.Exit, error) {
	// A write to a closed stdout must come back here, not end the process.
	signals := catch(unix.SIGWINCH, unix.SIGCONT, unix.SIGPIPE)
	t.makeRaw()
	defer t.restore(true)
	go t.relayKeys()

	toPerson := term.IsTerminal(stdout)
	t.Hints.followScreen(toPerson)
	exit, err := attend(signals, t.handle, func() (wire.Exit, error) {
		return followStops(t.ID, func() (wire.Exit, error) {
			return t.Conn.Stream(func(output []byte) error { return t.show(output, toPerson) })
		}, func(sig unix.Signal) {
			// A raw terminal has sent no signal for Ctrl-Z, so the rest of our job needs one too.
			t.suspend(sig, sig == unix.SIGTSTP)
		})
	})
	if _, stuck := errors.AsType[Interrupted](err); stuck {
		return exit, err
	}
	if t.detached.Load() {
		err = ErrDetached
	}
	// A program that exits by itself has cleaned up, or meant not to.
	if toPerson && (t.DetachKey != 0 || err != nil || exit.ExecMainCode != wire.CodeExited) {
		_ = WriteAll(stdout, []byte(t.Hints.leaveScreen()+modes.Undo(t.DetachKey != 0)))
	}
	return exit, err
}

func (t *Terminal) show(output []byte, toPerson bool) error {
	defer writing()()
	if toPerson && !t.Clipboard {
		output = t.filter.Strip(output)
	}
	write := WriteAll
	if toPerson {
		write = t.Hints.write
	}
	if err := write(stdout, output); err != nil {
		return fmt.Errorf("write the command's output: %w", err)
	}
	return nil
}

// makeRaw reports false, and does nothing, while another job has the terminal.
func (t *Terminal) makeRaw() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.finished {
		return true
	}
	if InBackground(stdin) {
		return false
	}
	// Even if it was raw before: a shell resets the terminal when a job stops.
	if before, _ := term.MakeRaw(stdin); t.cooked == nil {
		t.cooked = before // nil if that is no terminal
	}
	return true
}

// awaitForeground makes the terminal raw once it is ours. Only the job that has
// it hears of a new size, so that may have changed meanwhile.
func (t *Terminal) awaitForeground() {
	for !t.makeRaw() {
		time.Sleep(backgroundRetry)
	}
	t.resize()
}

func (t *Terminal) restore(finished bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cooked != nil && !InBackground(stdin) {
		_ = term.Restore(stdin, t.cooked)
	}
	t.cooked, t.finished = nil, t.finished || finished
}

// suspend returns with the terminal ready for the command to draw on, if it is ours again.
func (t *Terminal) suspend(sig unix.Signal, group bool) {
	t.restore(false)
	if stopBy(sig, group); t.makeRaw() {
		go t.resize()
	}
}

// handle never writes to the connection, where it could queue behind input that
// the command does not read.
func (t *Terminal) handle(sig unix.Signal) {
	switch {
	case sig == unix.SIGPIPE:
	case sig == unix.SIGWINCH:
		go t.resize()
	case sig == unix.SIGTSTP && !t.Job:
		t.suspend(unix.SIGSTOP, false)
	case sig == unix.SIGCONT:
		go t.awaitForeground()
	case t.DetachKey != 0:
		t.detach()
	case (client.Request{Op: api.OpSignal, Params: api.Signal{Target: api.Target{ID: t.ID}, Signal: uint8(sig)}}).Call(&api.None{}) != nil:
		t.Conn.HangUp()
	}
}

func (t *Terminal) resize() {
	t.resizing.Lock()
	defer t.resizing.Unlock()
	if size := Size(); size != t.Size && !t.ReadOnly {
		t.Size = size
		payload, _ := size.MarshalBinary()
		_ = t.Conn.Write(wire.TypeResize, payload)
	}
}

func (t *Terminal) detach() {
	t.detached.Store(true)
	t.Conn.HangUp()
}

func (t *Terminal) relayKeys() {
	signal.Ignore(unix.SIGTTIN)
	t.awaitForeground()
	atLineStart := true
	for buffer := make([]byte, wire.MaxData); ; {
		keys := ReadSome(stdin, buffer)
		leave := len(keys) == 0
		if at := findKey(keys, t.DetachKey); at >= 0 {
			keys, leave = keys[:at], true
		}
		if len(keys) > 0 && !t.ReadOnly {
			_ = t.Conn.Write(wire.TypeInput, keys)
			atLineStart = keys[len(keys)-1] == '\n'
		}
		if leave {
			break
		}
	}
	switch {
	case t.DetachKey != 0:
		t.detach()
	case atLineStart:
		_ = t.Conn.Write(wire.TypeInput, []byte("\x04"))
	default: // the first only ends the line
		_ = t.Conn.Write(wire.TypeInput, []byte("\x04\x04"))
	}
}
