package sandbox

import (
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func (b *builder) mountOverlays(overlays []Overlay) error {
	if err := b.view.update(b.forker); err != nil {
		return err
	}
	var failures error
	for _, o := range overlays {
		if isMounted(o.Merged()) { // a second mount would break the first
			continue
		}
		err := mountOverlay(o)
		if failures = errors.Join(failures, err); err == nil {
			b.view.own = append(b.view.own, o.Merged())
		}
	}
	return failures
}

func mountOverlay(o Overlay) error {
	options := "userxattr"
	for _, layer := range []struct{ option, path string }{{"lowerdir", o.Lower}, {"upperdir", o.Dir + "/upper"}, {"workdir", o.Dir + "/work"}} {
		if layer.path != o.Lower {
			if err := os.MkdirAll(layer.path, 0o700); err != nil {
				return err
			}
		}
		// By descriptor, since the options cannot hold every character of a path.
		fd, err := openSource(layer.path)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		options += fmt.Sprintf(",%s=/proc/self/fd/%d", layer.option, fd)
	}
	if err := os.MkdirAll(o.Merged(), 0o700); err != nil {
		return err
	}
	if err := unix.Mount("overlay", o.Merged(), "overlay", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return fmt.Errorf("mount an overlay: %w", err)
	}
	return nil
}
