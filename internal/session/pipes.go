package session

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
)

const maxExtraPipes = 100

// extraPipes are those that a launch asks for beyond the standard streams.
type extraPipes struct {
	// inner are the command's ends by their numbers, and outer the client's in the request's order.
	inner map[int]*os.File
	outer []*os.File
}

func openExtraPipes(wanted []api.ExtraPipe) (pipes extraPipes, err error) {
	if len(wanted) > maxExtraPipes {
		return pipes, fmt.Errorf("a command takes at most %d pipes beyond its standard streams", maxExtraPipes)
	}
	pipes.inner = map[int]*os.File{}
	for _, pipe := range wanted {
		var ends [2]int
		if pipe.FD < 3 || pipes.inner[pipe.FD] != nil {
			return pipes, fmt.Errorf("descriptor %d cannot be an extra pipe: it is below 3, or is named twice", pipe.FD)
		}
		// Not os.Pipe, whose ends do not block.
		if err := unix.Pipe2(ends[:], unix.O_CLOEXEC); err != nil {
			return pipes, fmt.Errorf("make a pipe: %w", err)
		}
		inner, outer := os.NewFile(uintptr(ends[0]), "pipe"), os.NewFile(uintptr(ends[1]), "pipe")
		if pipe.Write {
			inner, outer = outer, inner
		}
		pipes.inner[pipe.FD], pipes.outer = inner, append(pipes.outer, outer)
	}
	return pipes, nil
}

// close closes the command's ends, and unless it has started the client's too.
func (p extraPipes) close(started bool) {
	for _, end := range p.inner {
		_ = end.Close()
	}
	for _, end := range p.outer {
		if !started {
			_ = end.Close()
		}
	}
}
