package sandbox

import (
	"errors"
	"fmt"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
)

// openTerminal makes a PTY, since a launcher is built before it is known whether its
// command wants one. The lack of it fails only a command that does.
func (d *draft) openTerminal() {
	master, inner, err := pty.Open()
	if err == nil {
		err = errors.Join(unix.SetNonblock(int(master.Fd()), true), useUTF8(int(inner.Fd())))
	}
	if errors.Is(err, unix.ENOSPC) {
		err = fmt.Errorf("%w. %s", err, hintNoTerminals)
	}
	if err != nil {
		closeAll(master, inner)
		d.reply.NoTerminal = err.Error()
		return
	}
	d.terminal, d.innerTerminal = master, inner
}

// useUTF8 makes a backspace erase a whole character.
func useUTF8(terminal int) error {
	mode, err := unix.IoctlGetTermios(terminal, unix.TCGETS)
	if err != nil {
		return err
	}
	mode.Iflag |= unix.IUTF8
	return unix.IoctlSetTermios(terminal, unix.TCSETS, mode)
}
