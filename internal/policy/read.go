package policy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const maxFileSize = 4 << 20

var errTooLarge = errors.New("it is larger than 4 MiB")

// read follows symlinks. Sessions write some of these files, so it opens only regular ones,
// and bounds their size. Of a larger one it returns the first whole lines with errTooLarge,
// and the policy warns of that.
func (p *probe) read(path string) ([]byte, error) {
	resolved := p.follow(path).real
	switch n := p.lstat(resolved); {
	case !n.exists():
		return nil, fs.ErrNotExist
	case n.isDir():
		return nil, errors.New("it is a directory")
	case !n.isFile():
		return nil, errors.New("it is not a regular file")
	}
	p.dependOnContent(resolved)
	data, err := readFile(resolved, maxFileSize+1)
	if len(data) <= maxFileSize {
		return data, err
	}
	if !slices.Contains(p.cut, resolved) {
		p.cut = append(p.cut, resolved)
	}
	return data[:bytes.LastIndexByte(data, '\n')+1], errTooLarge
}

// readOptional returns neither data nor an error only if there certainly is no such file.
func (p *probe) readOptional(path string) ([]byte, error) {
	r := p.follow(path)
	if r.broken {
		return nil, fmt.Errorf("the symlink %s leads in a circle", r.real)
	}
	if r.real == os.DevNull {
		return nil, nil
	}
	if r.node.exists() {
		return p.read(path)
	}
	if _, err := tryLstat(r.real); errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("a directory on the way to it cannot be entered: %w", err)
	}
	for _, link := range r.links {
		if target := p.follow(link); !target.node.exists() {
			return nil, fmt.Errorf("the symlink %s leads to %s, which does not exist", link, target.real)
		}
	}
	return nil, nil
}

func readFile(path string, limit int64) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	_ = file.SetReadDeadline(time.Now()) // affects only a pipe that was swapped in
	return io.ReadAll(io.LimitReader(file, limit))
}
