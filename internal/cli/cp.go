package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/printable"
)

func cpCommand() *cobra.Command {
	var open api.Open
	return scopeCommand(&cobra.Command{
		Use:   "cp SOURCE DEST",
		Short: "Copy a file or directory out of the private home or /tmp",
		Long: `Copy a file or directory out of this project's private home or /tmp. SOURCE is
spelled as a session sees it. No link that leads elsewhere is followed, and of a
directory only its files and directories are copied. It exits 1 if anything is left out.`,
		Example: "  opty cp /tmp/screenshot.png .\n  opty cp '~/.npm/_logs' logs",
		Args:    operands(2, 2),
	}, &open.Scope, func(args []string) error {
		source := withHome(args[0])
		if !filepath.IsAbs(source) || args[1] == "" || args[1] == "-" {
			return errors.New("SOURCE must begin with / or ~/, as in /tmp/screenshot.png, and DEST must name a file or directory")
		}
		dir, base := withHome(args[1]), filepath.Base(filepath.Clean(source))
		if info, err := os.Stat(dir); !strings.HasSuffix(dir, "/") && (err != nil || !info.IsDir()) {
			dir, base = filepath.Split(dir)
		}
		open.Path, open.Into = []byte(source), []byte(dir)
		if !filepath.IsAbs(dir) {
			here, err := unix.Getwd()
			if err != nil {
				return fmt.Errorf("find the working directory: %w", err)
			}
			open.Into = []byte(here + "/" + dir)
		}
		var opened api.Opened
		file, err := openInSandbox(open, &opened)
		if err != nil {
			return err
		}
		defer file.Close()
		c := copier{}
		if err := c.copyOut(file, string(opened.Into), base, filepath.Join(dir, base)); err != nil {
			return errors.New(printable.Text(err.Error()))
		}
		if c.leftOut {
			return status(1)
		}
		return nil
	})
}

func openInSandbox(open api.Open, opened *api.Opened) (*os.File, error) {
	dir, err := client.OpenDir(cmp.Or(open.Project, "."))
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	conn, files, err := client.Request{Op: api.OpOpen, Params: open, Dir: dir, Start: true}.Open(opened)
	if err != nil {
		return nil, err
	}
	if conn.Close(); len(files) != 1 {
		return nil, errors.New("the supervisor sent no file")
	}
	return files[0], nil
}

// A copier works by descriptors on both sides, since sessions may write both.
type copier struct{ leftOut bool }

// copyOut takes a directory without symlinks.
func (c *copier) copyOut(source *os.File, dir, base, shown string) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, dir, &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return &fs.PathError{Op: "open", Path: dir, Err: err}
	}
	defer unix.Close(fd)
	return c.copy(source, fd, base, shown)
}

// copy makes base in dir. Shown is its path, for messages.
func (c *copier) copy(source *os.File, dir int, base, shown string) error {
	info, err := source.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return c.copyDir(source, dir, base, shown, info.Mode().Perm())
	case !info.Mode().IsRegular():
		c.skip(shown)
		return nil
	}
	fd, err := unix.Openat(dir, base, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, uint32(info.Mode().Perm()|0o600))
	if errors.Is(err, unix.ELOOP) {
		return fmt.Errorf("%s is a symlink, which opty does not write through", shown)
	} else if err != nil {
		return &fs.PathError{Op: "create", Path: shown, Err: err}
	}
	dest := os.NewFile(uintptr(fd), shown)
	_, err = io.Copy(dest, io.LimitReader(source, info.Size())) // a log may never stop growing
	return cmp.Or(err, dest.Close())
}

func (c *copier) copyDir(source *os.File, outer int, base, shown string, perm fs.FileMode) error {
	const flags = unix.O_RDONLY | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	err := unix.Mkdirat(outer, base, uint32(perm|0o700))
	dir, openErr := unix.Openat(outer, base, flags|unix.O_DIRECTORY, 0)
	if openErr != nil {
		return &fs.PathError{Op: "make the directory", Path: shown, Err: cmp.Or(err, openErr)}
	}
	defer unix.Close(dir)
	names, err := source.Readdirnames(0)
	for i := 0; i < len(names) && err == nil; i++ {
		fd, openErr := unix.Openat(int(source.Fd()), names[i], flags, 0)
		if openErr != nil {
			c.skip(shown + "/" + names[i])
			continue
		}
		inner := os.NewFile(uintptr(fd), names[i])
		err = c.copy(inner, dir, names[i], shown+"/"+names[i])
		_ = inner.Close()
	}
	return err
}

func (c *copier) skip(shown string) {
	c.leftOut = true
	say("left out " + printable.Text(shown) + ", which is a symlink, or no readable file")
}
