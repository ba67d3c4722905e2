package sandbox

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// exec gives the waiting child its command, and returns once it has executed it.
func (c *child) exec(command Command, streams *streams) error {
	if err := enterDir(command.Dir, command.DirID); err != nil {
		return err
	}
	unix.Umask(command.Umask)
	if limit := (unix.Rlimit{}); command.OpenFiles > 0 && unix.Prlimit(c.pid, unix.RLIMIT_NOFILE, nil, &limit) == nil {
		limit.Cur = min(max(command.OpenFiles, 3), limit.Max)
		_ = unix.Prlimit(c.pid, unix.RLIMIT_NOFILE, &limit, nil)
	}
	name := command.Argv[0]
	path, err := lookPath(name, command.Env)
	if err != nil {
		return err
	}
	m := &mailbox
	argv, argvErr := syscall.SlicePtrFromStrings(append([]string{path}, command.Argv...))
	env, envErr := syscall.SlicePtrFromStrings(command.Env)
	if argvErr != nil || envErr != nil {
		return execError(name, unix.EINVAL)
	}
	m.path, m.argv, m.env = argv[0], &argv[1], &env[0]
	m.terminal = command.Terminal
	if m.stdio, err = streams.choose(command); err != nil {
		return fmt.Errorf("size the terminal: %w", err)
	}

	_, wakeErr := unix.Write(c.wake, []byte{1})
	for _, err = unix.Read(c.done, []byte{0}); errors.Is(err, unix.EINTR); {
		_, err = unix.Read(c.done, []byte{0})
	}
	switch {
	case m.errno != 0 && m.failedCall == unix.SYS_EXECVE:
		return execError(name, m.errno)
	case m.errno != 0:
		return fmt.Errorf("confine the command: system call %d: %w", m.failedCall, m.errno)
	case wakeErr != nil:
		return fmt.Errorf("%w: the process that waited for the command was killed", ErrStale)
	}
	return nil
}

func enterDir(dir string, want FileID) error {
	var stat unix.Stat_t
	err := unix.Chdir(dir)
	if err == nil {
		err = unix.Stat(".", &stat)
	}
	if isMissing(err) || err == nil && idOf(&stat) != want {
		return fmt.Errorf("%w: the working directory is no longer at %q", ErrStale, dir)
	}
	if err != nil {
		return fmt.Errorf("enter %q: %w", dir, err)
	}
	return nil
}

// lookPath searches as a shell does: a match that cannot be executed counts
// only if there is no better one.
func lookPath(name string, env []string) (string, error) {
	if strings.Contains(name, "/") {
		return name, nil
	}
	search := "/usr/bin:/bin"
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	fallback := ""
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		var stat unix.Stat_t
		path := dir + "/" + name
		if unix.Stat(path, &stat) != nil || isDir(&stat) {
			continue
		}
		if unix.Access(path, unix.X_OK) == nil {
			return path, nil
		}
		fallback = path
	}
	if fallback == "" {
		return "", &ExecError{fmt.Sprintf("%.200q: command not found", name), unix.ENOENT}
	}
	return fallback, nil
}

func execError(name string, errno unix.Errno) error {
	hint := ""
	switch {
	case errno == unix.ENOEXEC:
		hint = " (a script needs a #! line)"
	case errno == unix.ENOENT && (!strings.Contains(name, "/") || unix.Access(name, unix.F_OK) == nil):
		hint = " (its interpreter is missing in the sandbox)"
	}
	return &ExecError{fmt.Sprintf("cannot execute %.200q: %v%s", name, errno, hint), errno}
}
