package sandbox

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// finishRoot adds a launcher's own mounts to its copy of the template.
func finishRoot(own Plan, cgroupMount *os.File, guarder guarder) error {
	for _, m := range own.Mounts {
		if err := mountFresh(m, cgroupMount); err != nil {
			return fmt.Errorf("mount %q: %w", m.Path, err)
		}
	}
	// The pins' views show what guards hide, and a nested user namespace gets past the
	// staging directory's mode. From here on, only the guarder's descriptor leads to them.
	return guarder.apply(append(own.Guards[:len(own.Guards):len(own.Guards)], Guard{Kind: GuardHide, Path: pinCover}))
}

func mountFresh(m Mount, cgroupMount *os.File) error {
	if m.Kind == MountCgroup && cgroupMount == nil {
		return nil
	}
	if m.Kind == MountCgroup {
		return attachAt(int(cgroupMount.Fd()), m.Path)
	}
	tree, err := root{}.detached(m)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	return attachAt(tree, m.Path)
}
