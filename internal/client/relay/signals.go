package relay

import (
	"os"
	"os/signal"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/wire"
)

// stuckAfter is how long a write may block, once we have been told to terminate.
// After stuckChecks of those, the command is taken to have shrugged the signal off.
const stuckAfter, stuckChecks = time.Second, 2

// Interrupted is the error when a signal ended the relay, which was held up by a
// reader that does not read.
type Interrupted struct{ unix.Signal }

func (i Interrupted) Error() string { return i.String() }

// catch takes the signals that would end or stop this process, and more. It leaves
// alone what was inherited as ignored, as under nohup.
func catch(more ...os.Signal) chan os.Signal {
	caught := append(more, unix.SIGTERM, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM, unix.SIGTSTP)
	for _, sig := range []os.Signal{unix.SIGHUP, unix.SIGINT} {
		if !signal.Ignored(sig) {
			caught = append(caught, sig)
		}
	}
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, caught...)
	return signals
}

// attend handles signals until relay returns.
func attend(signals <-chan os.Signal, handle func(unix.Signal), relay func() (wire.Exit, error)) (wire.Exit, error) {
	var exit wire.Exit
	done := make(chan error, 1)
	go func() {
		var err error
		exit, err = relay()
		done <- err
	}()
	var check <-chan time.Time
	var told unix.Signal
	for progress, checksLeft := uint64(0), 0; ; {
		select {
		case err := <-done:
			return exit, err
		case caught := <-signals:
			sig, _ := caught.(unix.Signal)
			if handle(sig); sig != unix.SIGTERM && sig != unix.SIGINT && sig != unix.SIGHUP && sig != unix.SIGQUIT {
				continue
			}
			if told, checksLeft = sig, stuckChecks; check == nil {
				progress, check = outputSteps.Load(), time.Tick(stuckAfter)
			}
		case <-check:
			now := outputSteps.Load()
			if now == progress && now%2 == 1 {
				return wire.Exit{}, Interrupted{told}
			}
			if progress, checksLeft = now, checksLeft-1; checksLeft == 0 {
				check = nil
			}
		}
	}
}
