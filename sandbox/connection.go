package sandbox

import (
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
	"opencode-pty-supervisor/sandbox/internal/pack"
	"opencode-pty-supervisor/wire"
)

// revision changes with the messages below and the types that they hold, and with
// package bare, so that a launcher program of another build is recognised.
const revision = "6"

// connectionFD is where the workspace's process finds its connection.
const connectionFD = 3

// answerTimeout bounds the wait for a process that is stuck, say on a dead mount.
const answerTimeout = 15 * time.Second

type op uint8

// The operations, with the descriptors that each takes and returns.
const (
	opSocket  op = iota // returns the socket
	opOverlay           //
	opWarm              //
	opTrust             // returns a user namespace
	opSpawn             // takes the control socket and a user namespace; returns launcherFiles
	opRenew             // takes a launcher's pidfd and pin site
	opMend              // likewise
	opMove              // takes a launcher's pidfd
)

// A message asks the workspace's process for one operation.
type message struct {
	Op           op
	Domain, Type int
	Overlays     []Overlay
	// Slot says which template a launcher is made from. With Build, that is first built from Plan.
	Slot   int
	Build  bool
	Cgroup string
	// From and To are for opMove.
	From, To string
	// Plan also carries the guards for opRenew, and the plan that opMend checks.
	Plan Plan
}

// A reply is any message from the workspace's process.
type reply struct {
	Error string
	Errno unix.Errno
	Stale bool

	// The first reply says where launchers have their memory, and which limit on
	// descriptors the process inherited.
	Memory    bare.Address
	OpenFiles unix.Rlimit
	// The reply to opSpawn names the launcher's mount namespace as /proc does, and says
	// why it has no terminal, if so.
	Namespace, NoTerminal string
}

// launcherFiles are the descriptors that come with a new launcher.
type launcherFiles struct {
	pidfd *os.File
	// root is its root directory, mountTable its mountinfo, and pinSite where pins are added.
	root, mountTable, pinSite *os.File
	// proc is a procfs of the command's PID namespace, and init a pidfd for PID 1 there.
	proc, init *os.File
	// terminal is the master of its PTY, if it has one.
	terminal *os.File
}

// fields returns them in the order in which they travel.
func (f *launcherFiles) fields() []**os.File {
	return []**os.File{&f.pidfd, &f.root, &f.mountTable, &f.pinSite, &f.proc, &f.init, &f.terminal}
}

func (f *launcherFiles) list() (files []*os.File) {
	for _, field := range f.fields() {
		if *field != nil {
			files = append(files, *field)
		}
	}
	return files
}

func failure(err error) reply {
	r := reply{Error: err.Error(), Stale: errors.Is(err, ErrStale)}
	errors.As(err, &r.Errno)
	return r
}

func (r reply) err() error {
	switch {
	case r.Error == "":
		return nil
	case r.Stale:
		return &remoteError{r.Error, ErrStale}
	default:
		return &remoteError{r.Error, r.Errno}
	}
}

// A remoteError is an error from another process, with its cause intact.
type remoteError struct {
	text  string
	cause error
}

func (e *remoteError) Error() string { return e.text }
func (e *remoteError) Unwrap() error { return e.cause }

// A connection joins the supervisor and a workspace's process. It is also that process's
// lifeline: when it closes, the process exits, and the kernel ends all its sessions.
type connection struct {
	socket *os.File
	conn   *wire.Conn
}

func connectionOn(socket *os.File) connection { return connection{socket, wire.NewConn(socket)} }

// socketPair returns our end, which takes deadlines, and the other process's, which blocks.
func socketPair() (ours, theirs *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, fmt.Errorf("make a socket pair: %w", err)
	}
	_ = unix.SetNonblock(fds[0], true) // cannot fail on a fresh socket
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}

func (c connection) send(value any, files ...*os.File) error {
	return c.conn.Write(wire.TypeRequest, pack.Marshal(value), files...)
}

func (c connection) receive(into any) ([]*os.File, error) {
	frame, err := c.conn.Read()
	if err == nil {
		err = pack.Unmarshal(frame.Payload, into)
	}
	if err != nil {
		frame.CloseFiles()
		return nil, err
	}
	return frame.Files, nil
}

// await returns the next reply. An error is about the connection itself.
func (c connection) await() (reply, []*os.File, error) {
	_ = c.socket.SetReadDeadline(time.Now().Add(answerTimeout))
	var r reply
	files, err := c.receive(&r)
	return r, files, err
}

func closeAll(files ...*os.File) {
	for _, file := range files {
		_ = file.Close() // also accepts nil
	}
}

// withFD runs use with the file's descriptor, or with -1 if the file is closed. Unlike
// File.Fd, it leaves a non-blocking descriptor as it is.
func withFD(file *os.File, use func(fd int)) {
	raw, err := file.SyscallConn()
	if err != nil || raw.Control(func(fd uintptr) { use(int(fd)) }) != nil {
		use(-1)
	}
}
