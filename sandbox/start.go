package sandbox

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/sandbox/internal/bare"
)

// nudgeInterval is how often Start looks whether a neighbour has stopped the command's
// process before it could execute.
const nudgeInterval = 20 * time.Millisecond

// maxFiles bounds Command.Files.
const maxFiles = bare.MaxReceived - 4

// Stdio is the outer end of a command's standard streams: Terminal, or else the
// three pipes. The caller of Start owns them.
type Stdio struct {
	Terminal              *os.File
	Stdin, Stdout, Stderr *os.File
}

// Start runs the command, and returns once it has been executed.
func (l *Launcher) Start(command Command) (Stdio, error) {
	if err := l.check(command); err != nil {
		return Stdio{}, err
	}
	dir, err := l.openDir(command.Dir, command.DirID)
	if err != nil {
		return Stdio{}, err
	}
	defer dir.Close()
	programs, err := l.lookPath(command)
	if err != nil {
		return Stdio{}, err
	}
	stdio, inner, err := l.openStdio(command)
	defer closeAll(inner...)
	if err == nil {
		err = l.execute(command, programs, append([]*os.File{dir}, inner...))
	}
	if err != nil {
		closeAll(stdio.Stdin, stdio.Stdout, stdio.Stderr)
		return Stdio{}, err
	}
	l.open.Lock()
	defer l.open.Unlock()
	if closeAll(l.root); !command.Terminal {
		closeAll(l.terminal)
	}
	l.terminal, l.onStop = nil, command.OnStop
	return stdio, nil
}

// check also puts back the guards that the host has made the kernel drop.
func (l *Launcher) check(command Command) (err error) {
	switch fds := slices.Sorted(maps.Keys(command.Files)); {
	case command.Terminal && l.terminal == nil:
		return fmt.Errorf("%w: %s", ErrStale, l.noTerminal)
	case len(fds) > maxFiles || len(fds) > 0 && fds[0] < 3:
		return fmt.Errorf("a command takes at most %d further descriptors, numbered from 3 up", maxFiles)
	case slices.ContainsFunc(slices.Concat(command.Argv, command.Env), func(s string) bool { return strings.Contains(s, "\x00") }):
		return l.execError(command, unix.EINVAL)
	}
	changed := false
	if withFD(l.mountTable, func(fd int) { changed = hasChanged(fd) }); changed {
		err = l.mend()
	}
	return err
}

// openDir returns a descriptor within the sandbox's mounts, so ".." never leads out.
func (l *Launcher) openDir(path string, want FileID) (*os.File, error) {
	fd, stat, err := l.lookUp(path)
	dir := os.NewFile(uintptr(fd), path)
	if isMissing(err) || err == nil && idOf(&stat) != want {
		closeAll(dir)
		l.workspace.dropTemplate(l.plan)
		return nil, fmt.Errorf("%w: the working directory is no longer at %q", ErrStale, path)
	}
	if err != nil {
		return nil, explain(fmt.Errorf("enter %q: %w", path, err))
	}
	return dir, nil
}

// openStdio returns the outer ends, and the inner ends of any pipes.
func (l *Launcher) openStdio(command Command) (stdio Stdio, inner []*os.File, err error) {
	if command.Terminal {
		withFD(l.terminal, func(fd int) {
			err = unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Col: command.Cols, Row: command.Rows})
		})
		return Stdio{Terminal: l.terminal}, nil, os.NewSyscallError("size the terminal", err)
	}
	for fd, outer := range []**os.File{&stdio.Stdin, &stdio.Stdout, &stdio.Stderr} {
		var ends [2]int
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return stdio, inner, explain(fmt.Errorf("make a pipe: %w", err))
		}
		theirs := min(fd, 1) // the command reads the first and writes the others
		inner = append(inner, os.NewFile(uintptr(ends[theirs]), "pipe"))
		*outer = os.NewFile(uintptr(ends[1-theirs]), "pipe")
	}
	return stdio, inner, nil
}

// execute sends the launcher its request, with the directory and then any pipes as files.
func (l *Launcher) execute(command Command, programs []string, files []*os.File) error {
	request, err := l.workspace.commandScript(command, programs).Encode()
	if err != nil {
		return l.execError(command, unix.E2BIG)
	}
	for _, fd := range slices.Sorted(maps.Keys(command.Files)) {
		files = append(files, command.Files[fd])
	}
	if err := l.send(request, files); err != nil {
		return explain(fmt.Errorf("%w: its launcher has ended (%w)", ErrStale, err))
	}
	l.populated.Store(true)
	started, err := l.awaitStart()
	switch {
	case errors.Is(err, unix.ECONNRESET): // it died with the request unread
		return fmt.Errorf("%w: its launcher has ended (%w)", ErrStale, err)
	case err != nil:
		return fmt.Errorf("the sandbox ended while starting the command: %w", err)
	case started.Errno == 0:
		return nil
	case started.FailedCall == unix.SYS_EXECVE:
		return l.execError(command, started.Errno)
	case started.FailedCall == unix.SYS_FCHDIR:
		return fmt.Errorf("enter %q: %w", command.Dir, started.Errno)
	case started.FailedCall == unix.SYS_CLONE3 && started.Errno == unix.EAGAIN:
		return explain(fmt.Errorf("start the command's process: %w", started.Errno))
	case started.FailedCall == unix.SYS_CLONE3: // its cgroup or its PID 1 is gone
		return fmt.Errorf("%w: start the command's process: %w", ErrStale, started.Errno)
	}
	return explain(fmt.Errorf("start the command's process: %w", started.Err()))
}

func (l *Launcher) send(request []byte, files []*os.File) error {
	fds := make([]int, len(files))
	for i, file := range files {
		withFD(file, func(fd int) { fds[i] = fd }) // the caller keeps them open
	}
	var sent int
	var err error
	// The socket is empty, so the first write takes at least a part.
	withFD(l.control, func(fd int) { sent, err = unix.SendmsgN(fd, request, unix.UnixRights(fds...), nil, unix.MSG_NOSIGNAL) })
	if err == nil && sent < len(request) {
		_ = l.control.SetWriteDeadline(time.Now().Add(answerTimeout))
		_, err = l.control.Write(request[sent:])
	}
	return err
}

// awaitStart returns the report that follows the execve. The command's process is in
// its neighbours' sight for a moment before that, and one of them can stop it.
func (l *Launcher) awaitStart() (bare.Report, error) {
	defer l.control.SetReadDeadline(time.Time{}) //nolint:errcheck // a closed socket shows on the next read
	for deadline := time.Now().Add(answerTimeout); ; {
		_ = l.control.SetReadDeadline(time.Now().Add(nudgeInterval))
		report, err := bare.ReadReport(l.control)
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Now().After(deadline) {
			return report, err
		}
		l.whileOpen(l.members.continueUnexecuted)
	}
}

// commandScript is what the launcher does for a request, and what the command's process
// does between its birth and execve. That process inherits the launcher's namespaces,
// seccomp filter and empty bounding set, and has every signal blocked.
func (w *Workspace) commandScript(command Command, programs []string) *bare.Script {
	const dirFD, firstPipeFD = bare.FirstReceivedFD, bare.FirstReceivedFD + 1
	s := bare.NewScript(w.launcherMemory)
	if command.Terminal && command.JobControl {
		s.Call(unix.SYS_IOCTL, bare.TerminalFD, unix.TIOCSCTTY, 0)
	}

	s.Begin(bare.Command)
	keepCapabilities(s, 0)
	s.Call(unix.SYS_FCHDIR, dirFD)
	s.Call(unix.SYS_UMASK, uintptr(command.Umask))
	enterProcessGroup(s, command)
	switch {
	case command.Terminal:
		arrangeFDs(s, [3]uintptr{bare.TerminalFD, bare.TerminalFD, bare.TerminalFD}, command.Files, firstPipeFD)
	case command.MergeStderr:
		arrangeFDs(s, [3]uintptr{firstPipeFD, firstPipeFD + 1, firstPipeFD + 1}, command.Files, firstPipeFD+3)
	default:
		arrangeFDs(s, [3]uintptr{firstPipeFD, firstPipeFD + 1, firstPipeFD + 2}, command.Files, firstPipeFD+3)
	}
	limit := w.openFiles
	limit.Cur = min(max(cmp.Or(command.OpenFiles, limit.Cur), 3), limit.Max)
	s.Call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, bare.Data(s, limit)).Tolerate = unix.EPERM
	setSignalMask(s, 0)
	argv, env := s.Strings(command.Argv), s.Strings(command.Env)
	for i, program := range programs {
		if call := s.Call(unix.SYS_EXECVE, s.String(program), argv, env); i < len(programs)-1 {
			call.Tolerate = unix.EACCES
		}
	}

	// The launcher keeps a terminal that is in use open. Otherwise its master would report
	// the end whenever the command happened to have it closed.
	s.Begin(bare.After)
	s.Call(unix.SYS_CLOSE_RANGE, bare.FirstReceivedFD, math.MaxUint32)
	if !command.Terminal {
		s.Call(unix.SYS_CLOSE, bare.TerminalFD)
	}
	return s
}

// enterProcessGroup makes the command a job of the launcher's POSIX session, or else the
// leader of its own. The kernel lets Ctrl-Z stop only a process group that has a parent
// in the same session.
func enterProcessGroup(s *bare.Script, command Command) {
	if !command.JobControl {
		if s.Call(unix.SYS_SETSID); command.Terminal {
			s.Call(unix.SYS_IOCTL, bare.TerminalFD, unix.TIOCSCTTY, 0)
		}
		return
	}
	if s.Call(unix.SYS_SETPGID, 0, 0); command.Terminal {
		s.Call(unix.SYS_GETPID).Keep = true
		s.Call(unix.SYS_IOCTL, bare.TerminalFD, unix.TIOCSPGRP, s.Kept())
	}
}

// arrangeFDs gives the standard streams their numbers, and then the files, which have
// arrived in order from firstFile on. All other descriptors are close-on-exec.
func arrangeFDs(s *bare.Script, stdio [3]uintptr, files map[int]*os.File, firstFile uintptr) {
	for fd, source := range stdio {
		if source != uintptr(fd) {
			s.Call(unix.SYS_DUP3, source, uintptr(fd))
		}
	}
	if len(files) == 0 {
		return
	}
	// One file's number may be where another has arrived, so all move out of the way first.
	targets := slices.Sorted(maps.Keys(files))
	aside := max(uintptr(slices.Max(targets))+1, firstFile+uintptr(len(targets)))
	for i := range uintptr(len(targets)) {
		s.Call(unix.SYS_DUP3, firstFile+i, aside+i, unix.O_CLOEXEC)
	}
	for i, target := range targets {
		s.Call(unix.SYS_DUP3, aside+uintptr(i), uintptr(target))
	}
}
