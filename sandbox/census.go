package sandbox

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A candidate is a process to be examined. If it comes from a listing of /proc, inode is
// that of its directory, and tells it from a later process with the same PID.
type candidate struct {
	pid   int
	inode uint64
}

// A census remembers the mount namespace of each process in one PID namespace. So every
// process is examined once, and not once for each sandbox that ends.
type census struct {
	mu         sync.Mutex
	namespaces map[candidate]string
}

// candidates lists proc, less PID 1 and those known to be in another mount namespace.
func (c *census) candidates(proc *os.File, namespace string) (all []candidate, err error) {
	withFD(proc, func(fd int) { all, err = listPIDs(fd, ".") })
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.namespaces) > 2*len(all) {
		c.namespaces = nil // most of them have exited
	}
	return slices.DeleteFunc(all, func(process candidate) bool {
		known := c.namespaces[process]
		return process.pid == 1 || known != "" && known != namespace
	}), err
}

func (c *census) remember(process candidate, namespace string) {
	if process.inode <= 1 || namespace == "" { // procfs says 1 for a process that is exiting
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.namespaces == nil {
		c.namespaces = map[candidate]string{}
	}
	c.namespaces[process] = namespace
}

// listPIDs returns the numbered entries of a directory. Package os does not give inodes.
func listPIDs(dirfd int, name string) (entries []candidate, err error) {
	const lengthAt, nameAt = 16, 19 // in a struct linux_dirent64
	dir, err := unix.Openat(dirfd, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(dir)
	for buffer := make([]byte, 8<<10); ; {
		n, err := unix.Getdents(dir, buffer)
		if n <= 0 {
			return entries, err
		}
		for rest := buffer[:n]; len(rest) > 0; rest = rest[binary.NativeEndian.Uint16(rest[lengthAt:]):] {
			if first := rest[nameAt]; first >= '1' && first <= '9' {
				pid, _ := strconv.Atoi(unix.ByteSliceToString(rest[nameAt:]))
				entries = append(entries, candidate{pid, binary.NativeEndian.Uint64(rest)})
			}
		}
	}
}

// A processStat is some fields of /proc/PID/stat. All are zero if the process is gone.
type processStat struct {
	name, state string
	threads     int
	born        uint64
}

func statOf(dirfd int, path string) (stat processStat) {
	const state, threads, born = 0, 17, 19 // counted from after the name
	text, _ := readAt(dirfd, path)
	open, end := strings.IndexByte(text, '('), strings.LastIndexByte(text, ')')
	if fields := strings.Fields(text[end+1:]); open >= 0 && len(fields) > born {
		stat.name, stat.state = text[open+1:end], fields[state]
		stat.threads, _ = strconv.Atoi(fields[threads])
		stat.born, _ = strconv.ParseUint(fields[born], 10, 64)
	}
	return stat
}

// readAt reads one of the kernel's files. Package os would add it to the runtime's poller.
func readAt(dirfd int, path string) (string, error) {
	fd, err := unix.Openat(dirfd, path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer unix.Close(fd)
	var text strings.Builder
	for buffer := make([]byte, 4<<10); ; {
		n, err := unix.Read(fd, buffer)
		if n <= 0 {
			return text.String(), err
		}
		text.Write(buffer[:n])
	}
}

func hasVanished(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) }
