package relay

import (
	"bytes"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"
)

const (
	// hintPause without output lets a command's own message, and a shell's next prompt, come first.
	hintPause = 100 * time.Millisecond
	// A program that has moved the cursor to another line within drawPause is taken to be drawing.
	drawPause = 2 * time.Second
	// maxRedrawn is the longest last line that is written again after a hint.
	maxRedrawn = 1024
)

// Hints shows them on stderr while a command runs, at moments when that garbles nothing. It is ready to use as it is.
type Hints struct {
	// mu is held while the command's output is written.
	mu             sync.Mutex
	known, pending []string
	timer          *time.Timer
	closed         bool

	// onTerminal says that the output goes from the command's terminal to ours, and shared that our stderr does too.
	onTerminal, shared bool
	screen             screen
	// line is the output since the last line break.
	line []byte
}

// Add shows each hint once, as soon as it can.
func (h *Hints) Add(hints []string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, hint := range hints {
		if !slices.Contains(h.known, hint) {
			h.known, h.pending = append(h.known, hint), append(h.pending, hint)
		}
	}
	h.schedule(hintPause)
}

// Close returns the hints that have not been shown, followed by those of the notices that are new.
// If there are any, it ends the line that a pipe's output has left open.
func (h *Hints) Close(notices []string) []string {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.closed = true
	left := slices.Concat(h.pending, slices.DeleteFunc(slices.Clone(notices), func(notice string) bool { return slices.Contains(h.known, notice) }))
	if len(left) > 0 && len(h.line) > 0 && !h.onTerminal {
		_ = WriteAll(stderr, []byte("\n"))
	}
	return left
}

func (h *Hints) followScreen(onTerminal bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.onTerminal, h.shared = onTerminal, onTerminal && term.IsTerminal(stderr)
}

func (h *Hints) leaveScreen() string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.screen.leave()
}

// write passes on output that goes where the hints do.
func (h *Hints) write(fd int, output []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if end := bytes.LastIndexByte(output, '\n'); end >= 0 {
		h.line = append(h.line[:0], output[end+1:min(len(output), end+2+maxRedrawn)]...)
	} else if len(h.line) <= maxRedrawn {
		h.line = append(h.line, output[:min(len(output), maxRedrawn+1)]...)
	}
	if h.onTerminal {
		h.screen.follow(output)
	}
	err := WriteAll(fd, output)
	// Under output that never pauses, the end of a line has to do.
	if len(h.pending) > 0 && err == nil {
		if h.schedule(hintPause); len(h.line) == 0 && !h.isDrawing() {
			h.show()
		}
	}
	return err
}

// The methods below need mu.

func (h *Hints) schedule(delay time.Duration) {
	if len(h.pending) == 0 {
		return
	}
	if h.timer == nil {
		h.timer = time.AfterFunc(delay, h.try)
	}
	h.timer.Reset(delay)
}

func (h *Hints) isDrawing() bool {
	return h.screen.mode != 0 || h.screen.hidden || h.screen.matched != 0 || time.Since(h.screen.drew) < drawPause
}

func (h *Hints) try() {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.closed || len(h.pending) == 0:
	case h.onTerminal && !h.shared:
		h.show()
	case h.screen.mode != 0 || h.screen.hidden: // only more output ends that
	case h.isDrawing() || InBackground(stderr):
		h.schedule(drawPause / 4)
	case len(h.line) == 0 || h.shared && isPlainLine(h.line):
		h.show()
	}
}

// isPlainLine reports whether writing a line again would give the same picture, and do nothing else.
func isPlainLine(line []byte) bool {
	width, _, _ := term.GetSize(stderr)
	shown := 0
	for rest := line; len(rest) > 0; rest = rest[1:] {
		switch {
		case bytes.HasPrefix(rest, []byte("\x1b[")):
			end := bytes.IndexFunc(rest[2:], func(r rune) bool { return r >= '@' })
			if end < 0 || !strings.ContainsRune("mhlKJCDG", rune(rest[2+end])) {
				return false
			}
			rest = rest[2+end:]
		case bytes.HasPrefix(rest, []byte("\x1b]")): // a title, or a shell's mark
			end := bytes.IndexAny(rest[2:], "\a\\")
			if end < 0 {
				return false
			}
			rest = rest[2+end:]
		case rest[0] == '\r':
			shown = 0
		case rest[0]&0xc0 != 0x80:
			shown++
		}
	}
	return len(line) <= maxRedrawn && (width == 0 || shown < width)
}

// show puts the hints above the line that the cursor is in, such as a prompt.
func (h *Hints) show() {
	if h.closed {
		return
	}
	text := "opty: " + strings.Join(h.pending, "\nopty: ") + "\n"
	if h.shared { // the terminal may be raw
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if len(h.line) > 0 {
		text = "\r\x1b[K" + text + string(h.line)
	}
	h.pending = nil
	_ = WriteAll(stderr, []byte(text))
}
