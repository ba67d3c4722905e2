package sandbox

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// overlayThreads is how many overlays are mounted at a time.
const overlayThreads = 2

func mountOverlays(overlays []Overlay) error {
	errs := make([]error, len(overlays))
	var all sync.WaitGroup
	for first := range overlayThreads {
		all.Go(func() {
			for i := first; i < len(overlays); i += overlayThreads {
				errs[i] = mountOverlay(overlays[i])
			}
		})
	}
	all.Wait()
	return errors.Join(errs...)
}

func mountOverlay(o Overlay) error {
	if isMounted(o.Merged()) { // a second mount would break the first
		return nil
	}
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
