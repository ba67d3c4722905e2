package sandbox

import (
	"errors"
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// streams holds both kinds of standard streams, since a launcher is built
// before it is known which the command wants.
type streams struct {
	outer []*os.File // stdin, stdout, stderr, and the terminal if there is one
	pipes [3]int

	terminal    int
	terminalErr error
}

func openStreams() (*streams, error) {
	s := &streams{terminal: -1}
	for i := range s.pipes {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return nil, fmt.Errorf("make a pipe: %w", err)
		}
		inner := min(i, 1) // the command reads the first and writes the others
		s.pipes[i] = ends[inner]
		s.outer = append(s.outer, os.NewFile(uintptr(ends[1-inner]), "pipe"))
	}
	// The lack of a terminal fails only a command that wants one.
	if s.terminalErr = s.openTerminal(); errors.Is(s.terminalErr, unix.ENOSPC) {
		s.terminalErr = fmt.Errorf("%w. %s", s.terminalErr, hintNoTerminals)
	}
	return s, nil
}

func (s *streams) openTerminal() error {
	master, terminal, err := pty.Open()
	if err != nil {
		return err
	}
	s.outer = append(s.outer, master)
	// A bare copy: Go's poller would wake this process for all that the terminal does.
	defer terminal.Close()
	if s.terminal, err = unix.FcntlInt(terminal.Fd(), unix.F_DUPFD_CLOEXEC, 0); err != nil {
		return err
	}
	mode, err := unix.IoctlGetTermios(s.terminal, unix.TCGETS)
	if err != nil {
		return err
	}
	mode.Iflag |= unix.IUTF8 // so that a backspace erases a whole character
	if err := unix.IoctlSetTermios(s.terminal, unix.TCSETS, mode); err != nil {
		return err
	}
	return unix.SetNonblock(int(master.Fd()), true)
}

// handOver sends the outer ends, which tells the supervisor that we are ready.
func (s *streams) handOver(supervisor link) error {
	defer closeAll(s.outer...)
	return supervisor.send(failure(s.terminalErr), s.outer...)
}

// choose returns the descriptors that become the command's 0, 1 and 2.
func (s *streams) choose(command Command) ([3]int, error) {
	if command.Terminal {
		fd := s.terminal
		return [3]int{fd, fd, fd}, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: command.Cols, Row: command.Rows})
	}
	if command.MergeStderr {
		return [3]int{s.pipes[0], s.pipes[1], s.pipes[1]}, nil
	}
	return s.pipes, nil
}

// release closes our copies. A terminal in use stays open, or its master would
// report the end whenever the command happened to have it closed.
func (s *streams) release(command Command) {
	for _, fd := range s.pipes {
		_ = unix.Close(fd)
	}
	if !command.Terminal {
		_ = unix.Close(s.terminal)
	}
}
