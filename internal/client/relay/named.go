package relay

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/wire"
)

// NamedPipes returns the inherited descriptors that argv names, as a shell's <(...) and
// >(...) do. The notices are about those that no pipe can stand for.
func NamedPipes(argv []string) (pipes []api.ExtraPipe, notices []string) {
	for _, fd := range namedFDs(argv) {
		// All that this process has opened itself is close-on-exec.
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); err != nil || flags&unix.FD_CLOEXEC != 0 {
			continue
		}
		flags, _ := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
		if flags&unix.O_ACCMODE == unix.O_RDWR || flags&unix.O_PATH != 0 || typeOf(fd) == unix.S_IFDIR {
			notices = append(notices, fmt.Sprintf("descriptor %d stays outside: only one that is open either for reading or for writing is relayed, as a pipe", fd))
			continue
		}
		pipes = append(pipes, api.ExtraPipe{FD: fd, Write: flags&unix.O_ACCMODE == unix.O_WRONLY})
	}
	return pipes, notices
}

func namedFDs(argv []string) (fds []int) {
	for _, arg := range argv {
		for _, prefix := range []string{"/dev/fd/", "/proc/self/fd/"} {
			for _, rest, found := strings.Cut(arg, prefix); found; _, rest, found = strings.Cut(rest, prefix) {
				if fd, _ := strconv.ParseInt(rest[:len(rest)-len(strings.TrimLeft(rest, "0123456789"))], 10, 32); fd > stderr {
					fds = append(fds, int(fd))
				}
			}
		}
	}
	slices.Sort(fds)
	return slices.Compact(fds)
}

// ExtraPipes receives our ends of the pipes, and relays each by itself. Call finish
// once the session has ended.
func ExtraPipes(conn *client.Conn, pipes []api.ExtraPipe) (finish func() error, err error) {
	var finishers []func() error
	for _, pipe := range pipes {
		ends, err := conn.Reply(&api.None{})
		if err == nil && len(ends) != 1 {
			err = fmt.Errorf("%w: %d pipes instead of 1", wire.ErrMalformed, len(ends))
		}
		if err != nil {
			return nil, err
		}
		if !pipe.Write {
			finishers = append(finishers, feed(pipe.FD, ends[0]).finish)
			continue
		}
		finish, err := collect(ends[0], pipe.FD)
		if err != nil {
			return nil, err
		}
		finishers = append(finishers, finish)
	}
	return func() (err error) {
		for _, finish := range finishers {
			err = cmp.Or(err, finish())
		}
		return err
	}, nil
}

// collect relays a pipe to a descriptor, and closes that as soon as the command has closed the pipe.
func collect(pipe *os.File, to int) (finish func() error, err error) {
	var ended [2]int
	if err := unix.Pipe2(ended[:], unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("make a pipe: %w", err)
	}
	done := make(chan error, 1)
	go func() {
		one := outputs{newOutput(pipe, to, nil)}
		one[0].closesTo = true
		one.moveUntil(ended[0])
		done <- one.drain()
	}()
	return func() error {
		_ = unix.Close(ended[1])
		return <-done
	}, nil
}
