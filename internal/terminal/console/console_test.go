package console

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"opencode-pty-supervisor/internal/terminal"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a console and the command's side of its PTY, which does not echo.
func open(t *testing.T, raw bool) (*Console, *os.File) {
	t.Helper()
	blocking, tty, err := pty.Open()
	must(t, err)
	fd, err := unix.Dup(int(blocking.Fd()))
	must(t, errors.Join(err, blocking.Close(), unix.SetNonblock(fd, true)))
	mode, err := unix.IoctlGetTermios(int(tty.Fd()), unix.TCGETS)
	must(t, err)
	mode.Lflag &^= unix.ECHO
	must(t, unix.IoctlSetTermios(int(tty.Fd()), unix.TCSETS, mode))
	if raw {
		_, err = term.MakeRaw(int(tty.Fd()))
		must(t, err)
	}
	c := New(os.NewFile(uintptr(fd), "master"), 80, 24, true)
	t.Cleanup(func() {
		c.End()
		c.Pump(nil)
		_ = tty.Close()
	})
	return c, tty
}

func expect(t *testing.T, tty *os.File, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(tty, got)
	if must(t, err); string(got) != want {
		t.Fatalf("the command read %.80q, want %.80q", got, want)
	}
}

func TestOutputWrittenBeforeTheEndIsKept(t *testing.T) {
	c, tty := open(t, false)
	_, err := tty.WriteString("one\nlast")
	must(t, err)
	c.End()
	var sunk bytes.Buffer
	c.Pump(func(output []byte) { sunk.Write(output) })
	page, err := c.Read(terminal.Query{Tail: 1})
	if must(t, err); sunk.String() != "one\r\nlast" || page.Lines[0].Text != "last" {
		t.Fatalf("the sink got %q, and the terminal %+v", &sunk, page)
	}
	if err := c.Send([]byte("late")); !errors.Is(err, errEnded) {
		t.Fatalf("a Send after the end gave %v", err)
	}
}

func TestQueriesAreAnswered(t *testing.T) {
	c, tty := open(t, true)
	pumped := make(chan struct{})
	go func() { c.Pump(nil); close(pumped) }()
	_, err := tty.WriteString("ab\x1b[6n")
	must(t, err)
	expect(t, tty, "\x1b[1;3R")
	c.End()
	<-pumped
}

func TestSendQueuesInOrderUpToABound(t *testing.T) {
	c, tty := open(t, true)
	if c.Send(make([]byte, MaxWrite+1)) == nil {
		t.Fatal("an oversized write was accepted")
	}
	var accepted []byte
	for b := byte('a'); ; b++ {
		data := bytes.Repeat([]byte{b}, MaxWrite)
		if c.Send(data) != nil {
			break
		}
		if accepted = append(accepted, data...); len(accepted) > 2*maxQueued {
			t.Fatal("the queue has no bound")
		}
	}
	expect(t, tty, string(accepted))
	must(t, c.Send([]byte("!")))
	expect(t, tty, "!")
}

func TestALineThatTheKernelWouldCutIsRefused(t *testing.T) {
	c, tty := open(t, false)
	longest := strings.Repeat("x", maxLine)
	must(t, c.Send([]byte(longest)))
	if err := c.Send([]byte("y\n")); !errors.Is(err, errLongLine) {
		t.Fatalf("one byte more gave %v", err)
	}
	must(t, c.Send([]byte("\n")))
	expect(t, tty, longest+"\n")
	if _, err := c.Type([]byte(longest + "y\n")); !errors.Is(err, errLongLine) {
		t.Fatalf("typing too long a line gave %v", err)
	}
}

func TestTypeHoldsBackUntilTheCommandReadsOrEnds(t *testing.T) {
	c, tty := open(t, true)
	fill := func() (room <-chan struct{}, typed string) {
		for keys := strings.Repeat("k", MaxWrite); room == nil; typed += keys {
			var err error
			room, err = c.Type([]byte(keys))
			must(t, err)
		}
		return room, typed
	}
	room, typed := fill()
	select {
	case <-room:
		t.Fatal("there is room, though nothing was read")
	default:
	}
	expect(t, tty, typed)
	<-room

	room, _ = fill()
	c.End()
	<-room
}

func TestResizeReachesTheCommandAndTheScreen(t *testing.T) {
	c, tty := open(t, false)
	for _, step := range []struct{ cols, rows, wantCols, wantRows int }{{100, 30, 100, 30}, {0, 0, 100, 30}} {
		c.Resize(uint16(step.cols), uint16(step.rows))
		rows, cols, err := pty.Getsize(tty)
		must(t, err)
		if screen := c.Screen(); cols != step.wantCols || rows != step.wantRows || screen.Cols != cols || screen.Rows != rows {
			t.Errorf("%+v: the command sees %dx%d, and the screen is %dx%d", step, cols, rows, screen.Cols, screen.Rows)
		}
	}
}
