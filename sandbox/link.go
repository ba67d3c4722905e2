package sandbox

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/pack"
	"opencode-pty-supervisor/wire"
)

// revision changes with the messages below and the types that they hold, so
// that a launcher program of another build is recognised.
const revision = "3"

// linkFD is where a helper finds its link.
const linkFD = 3

// answerTimeout bounds the wait for a helper that is stuck, say on a dead mount.
const answerTimeout = 15 * time.Second

type op uint8

const (
	opSpawn op = iota
	opSocket
	opOverlay
	opRenew

	opSignal
	opTerminate
	opKill
)

// An order is any request to a workspace, or one to a launcher whose command runs.
type order struct {
	Op op
	// Shared, if it has mounts, is what to build the template in Slot from.
	Slot         int
	Shared       Plan
	Cgroup       string
	Domain, Type int
	Overlays     []Overlay
	Guards       []Guard
	Signal       unix.Signal
}

// A setup is the first message to a launcher. The second is a Command.
type setup struct {
	// Own is what the launcher adds to its template.
	Own Plan
	// Mounted are the paths that must still be mount points when it starts.
	Mounted   []string
	HasCgroup bool
}

// A report is any message from a helper.
type report struct {
	Error string
	Errno unix.Errno
	// Stale and ExecFailed qualify an Error from starting a command.
	Stale, ExecFailed bool
	Outcome           Outcome
}

func failure(err error) report {
	if err == nil {
		return report{}
	}
	r := report{Error: err.Error(), Stale: errors.Is(err, ErrStale)}
	errors.As(err, &r.Errno)
	_, r.ExecFailed = errors.AsType[*ExecError](err)
	return r
}

func (r report) err() error {
	switch {
	case r.Error == "":
		return nil
	case r.ExecFailed:
		return &ExecError{r.Error, r.Errno}
	case r.Stale:
		return &helperError{r.Error, ErrStale}
	default:
		return &helperError{r.Error, r.Errno}
	}
}

// A helperError is an error from another process, with its cause intact.
type helperError struct {
	text  string
	cause error
}

func (e *helperError) Error() string { return e.text }
func (e *helperError) Unwrap() error { return e.cause }

// A link connects the supervisor and one helper. It is also the helper's
// lifeline: when it closes, the helper exits and takes its namespace along.
type link struct {
	socket *os.File
	conn   *wire.Conn
}

func linkOn(socket *os.File) link { return link{socket, wire.NewConn(socket)} }

// newLink returns our end, which takes deadlines, and the helper's, which blocks.
func newLink() (link, *os.File, error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return link{}, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	_ = unix.SetNonblock(fds[0], true) // cannot fail on a fresh socket
	return linkOn(os.NewFile(uintptr(fds[0]), "link")), os.NewFile(uintptr(fds[1]), "link"), nil
}

func (l link) send(message any, files ...*os.File) error {
	return l.conn.Write(wire.TypeRequest, pack.Marshal(message), files...)
}

func (l link) receive(message any) ([]*os.File, error) {
	frame, err := l.conn.Read()
	if err == nil {
		err = pack.Unmarshal(frame.Payload, message)
	}
	if err != nil {
		frame.CloseFiles()
		return nil, err
	}
	return frame.Files, nil
}

// await returns the helper's next report. An error is about the link itself.
func (l link) await() (report, []*os.File, error) {
	_ = l.socket.SetReadDeadline(time.Now().Add(answerTimeout))
	defer l.socket.SetReadDeadline(time.Time{}) //nolint:errcheck // a closed link shows on the next read
	var r report
	files, err := l.receive(&r)
	return r, files, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // also accepts nil
	}
}
