package supervisor

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/sandbox"
)

// A place is where a directory descriptor points, at this moment.
type place struct {
	path string
	id   sandbox.FileID
	// readOnlyDir is path, if that is on a read-only mount for the client.
	readOnlyDir string
}

// locate finds the descriptor's directory among our own mounts. The launcher
// checks the identity again on what it has mounted.
func locate(dir *os.File) (p place, err error) {
	var held, named unix.Stat_t
	var mount unix.Statfs_t
	fd := int(dir.Fd())
	if p.path, err = os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd)); err == nil {
		err = errors.Join(unix.Fstat(fd, &held), unix.Fstatfs(fd, &mount))
	}
	switch {
	case err != nil:
		return place{}, fmt.Errorf("examine the working directory: %w", err)
	case held.Nlink == 0:
		return place{}, errors.New("the working directory has been removed")
	}
	if err := unix.Stat(p.path, &named); errors.Is(err, unix.EACCES) {
		return place{}, fmt.Errorf("the working directory %q cannot be reached by its path: %w", p.path, err)
	}
	if held.Dev != named.Dev || held.Ino != named.Ino {
		return place{}, fmt.Errorf("%w: the supervisor does not find the working directory at %q. It has moved, or is mounted only for the client", sandbox.ErrStale, p.path)
	}
	if p.id = (sandbox.FileID{Device: held.Dev, Inode: held.Ino}); mount.Flags&unix.ST_RDONLY != 0 {
		p.readOnlyDir = p.path
	}
	return p, nil
}

func (s *supervisor) resolve(dir place, flags api.Flags, environ []string) (*policy.Policy, error) {
	return s.resolver.Resolve(s.requestAt(dir, flags, environ))
}

func (s *supervisor) requestAt(dir place, flags api.Flags, environ []string) policy.Request {
	return policy.Request{Dir: dir.path, ReadOnlyDir: dir.readOnlyDir, Flags: flags, Environ: environ, AgentDirs: s.hosts.dirs()}
}

func (c *client) directory() (place, error) {
	dir, err := c.request.Directory()
	if err != nil {
		return place{}, err
	}
	return locate(dir)
}
