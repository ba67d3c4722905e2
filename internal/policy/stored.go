package policy

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/nofollow"

	"golang.org/x/sys/unix"
)

// OpenStored opens a file or directory of the private home or /tmp, given as sessions see it. It
// follows a symlink as they would, and only if that leads to one of those places again.
func (p *Policy) OpenStored(storage Storage, path string) (*os.File, error) {
	if !filepath.IsAbs(path) {
		return nil, fmt.Errorf("%q is not an absolute path", path)
	}
	at, links := p.followStored(storage, path)
	if links > maxSymlinks {
		return nil, fmt.Errorf("%s: %w", p.Display(path), unix.ELOOP)
	}
	name, onHost := p.Display(filepath.Clean(path)), p.storedAt(storage, at)
	switch {
	case onHost == "" && links > 0:
		return nil, fmt.Errorf("%s is a link to %s, which is outside the private home and /tmp", name, p.Display(at))
	case onHost == "" && (p.sees(at) || p.stored(storage, at+"/") == ""):
		return nil, fmt.Errorf("%s is not in the private home or /tmp. What sessions see there is the host's own, so use cp", name)
	}
	// A session may have swapped in a symlink or a pipe meanwhile.
	fd, err := nofollow.OpenFD(onHost, unix.O_RDONLY, 0)
	if errors.Is(err, unix.ENOENT) && !within(at, p.host.Home) {
		return nil, fmt.Errorf("the sessions of this project have no %s. Their /tmp is removed after ten idle minutes, and when the supervisor stops", name)
	} else if err != nil {
		return nil, fmt.Errorf("%s, in the sandbox: %w", name, err)
	}
	return os.NewFile(uintptr(fd), path), nil
}

// followStored returns where the symlinks of the private home and /tmp lead a path, and how many
// it met. It gives up after more than maxSymlinks.
func (p *Policy) followStored(storage Storage, path string) (at string, links int) {
	at = "/"
	for rest := strings.Split(path, "/"); len(rest) > 0 && links <= maxSymlinks; {
		next := p.inRealHome(filepath.Join(at, rest[0]))
		rest = rest[1:]
		target, err := os.Readlink(p.storedAt(storage, next))
		if err != nil {
			at = next
			continue
		}
		links++
		if rest = append(strings.Split(target, "/"), rest...); filepath.IsAbs(target) {
			at = "/"
		}
	}
	return at, links
}

// Destination returns the real path of a directory of the host's, unless a session may have had a say in where that is.
func (p *Policy) Destination(dir string) (string, error) {
	view := p.view()
	r := view.probe.follow(dir)
	if link := view.plantedLink(r); link != "" {
		return "", fmt.Errorf("%s is a symlink that a session could have made, and leads to %s; name the real directory", p.Display(link), p.Display(r.real))
	}
	return r.real, nil
}

// storedAt returns the host's path of what sessions have of their own at a path, or "".
func (p *Policy) storedAt(storage Storage, path string) string {
	_, isMounted := p.hostMountAt(path)
	onHost := p.stored(storage, path+"/")
	if isMounted || onHost == "" || onHost == p.stored(Storage{}, path+"/") {
		return ""
	}
	return filepath.Clean(onHost)
}
