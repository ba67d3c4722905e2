package relay

import (
	"os"
	"os/signal"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/wire"
)

// Signals are the signals that this process catches on a session's behalf.
type Signals chan os.Signal

// NewSignals catches nothing yet.
func NewSignals() Signals { return make(Signals, 16) }

// Catch takes some time, which is best spent while the supervisor is at work. It
// leaves alone what was inherited as ignored, as under nohup.
func (s Signals) Catch() {
	for _, sig := range []unix.Signal{unix.SIGHUP, unix.SIGINT} {
		if !signal.Ignored(sig) {
			signal.Notify(s, sig)
		}
	}
	signal.Notify(s, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP)
}

// forward passes a signal on. When we are suspended, so is the command.
func forward(conn *client.Conn, sig os.Signal) {
	send := func(sig unix.Signal) { _ = conn.Write(wire.TypeSignal, []byte{byte(sig)}) }
	number, _ := sig.(unix.Signal)
	if number != unix.SIGTSTP {
		send(number)
		return
	}
	send(unix.SIGSTOP)
	suspend()
	send(unix.SIGCONT)
}

// suspend returns when this process has been continued.
func suspend() {
	continued := make(chan os.Signal, 1)
	signal.Notify(continued, unix.SIGCONT)
	defer signal.Stop(continued)
	_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
	<-continued
}
