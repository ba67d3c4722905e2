package sandbox

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// An ExecError means that the sandbox worked and the command could not be
// executed in it.
type ExecError struct {
	text  string
	errno unix.Errno
}

func (e *ExecError) Error() string { return e.text }
func (e *ExecError) Unwrap() error { return e.errno }

// lookUp opens a path as the command would resolve it, symlinks included.
func (l *Launcher) lookUp(name string) (fd int, stat unix.Stat_t, err error) {
	withFD(l.root, func(root int) { fd, err = openInRoot(root, name, unix.O_PATH, unix.RESOLVE_NO_MAGICLINKS) })
	if err != nil {
		return -1, stat, err
	}
	if err = unix.Fstat(fd, &stat); err != nil {
		_ = unix.Close(fd)
		return -1, stat, err
	}
	return fd, stat, nil
}

func openInRoot(root int, name string, flags, resolve uint64) (fd int, err error) {
	// The kernel asks for another try if anything was renamed while it followed a "..".
	for err = unix.EAGAIN; errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR); {
		fd, err = unix.Openat2(root, name, &unix.OpenHow{Flags: flags | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_IN_ROOT})
	}
	return fd, err
}

// modeAt returns the mode of what a name leads to from dir.
func (l *Launcher) modeAt(dir, name string) (uint32, error) {
	if !path.IsAbs(name) {
		name = dir + "/" + name
	}
	fd, stat, err := l.lookUp(name)
	_ = unix.Close(fd)
	return stat.Mode, err
}

// lookPath returns the programs to try, in order. It searches as a shell does: a match
// that cannot be executed counts only if there is no better one.
func (l *Launcher) lookPath(command Command) (programs []string, err error) {
	name := command.Argv[0]
	if strings.Contains(name, "/") {
		return []string{name}, nil
	}
	search := "/usr/bin:/bin"
	for _, variable := range command.Env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			search = value
		}
	}
	for dir := range strings.SplitSeq(search, ":") {
		if dir == "" {
			dir = "."
		}
		mode, err := l.modeAt(command.Dir, dir+"/"+name)
		if errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM) {
			return nil, explain(fmt.Errorf("look for the command: %w", err))
		}
		if err == nil && mode&unix.S_IFMT != unix.S_IFDIR {
			programs = append(programs, dir+"/"+name)
		}
	}
	if len(programs) == 0 {
		return nil, &ExecError{fmt.Sprintf("%.200q: command not found", name), unix.ENOENT}
	}
	return programs, nil
}

func (l *Launcher) execError(command Command, errno unix.Errno) error {
	name, hint := command.Argv[0], ""
	switch _, missing := l.modeAt(command.Dir, name); {
	case errno == unix.ENOEXEC:
		hint = " (a script needs a #! line)"
	case errno == unix.ENOENT && (!strings.Contains(name, "/") || missing == nil):
		hint = " (its interpreter is missing in the sandbox)"
	}
	return &ExecError{fmt.Sprintf("cannot execute %.200q: %v%s", name, errno, hint), errno}
}
