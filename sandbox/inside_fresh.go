package sandbox

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// finishRoot adds a launcher's own mounts to its copy of the template.
func finishRoot(own Plan, hasCgroup bool) error {
	for _, m := range own.Mounts {
		if m.Kind == MountCgroup && !hasCgroup {
			continue
		}
		if err := mountFresh(m, own.Guards); err != nil {
			return fmt.Errorf("mount %q: %w", m.Path, err)
		}
	}
	if err := unix.Unmount(workspaceProc, unix.MNT_DETACH); err != nil {
		return fmt.Errorf("give up the view of the workspace: %w", err)
	}
	return nil
}

func mountFresh(m Mount, guards []Guard) error {
	tree, err := root{}.detached(m)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, m.Path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	guards = slices.DeleteFunc(slices.Clone(guards), func(g Guard) bool { return !strings.HasPrefix(g.Path, m.Path+"/") })
	if m.Kind != MountProc {
		return applyGuards(guards)
	}
	return guardProc(tree, guards)
}

// guardProc goes by path, since nobody else can reach the tree yet. While that is
// read-only, a guard takes one system call instead of seven, and root needs fifty.
func guardProc(tree int, guards []Guard) error {
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY}); err != nil {
		return err
	}
	others := guards[:0]
	for _, g := range guards {
		source := g.Path
		if g.Kind == GuardHide {
			source = emptyFile
		}
		if g.Kind != GuardFreeze && g.Kind != GuardHide || unix.Mount(source, g.Path, "", unix.MS_BIND|unix.MS_REC, "") != nil {
			others = append(others, g)
		}
	}
	if err := applyGuards(others); err != nil {
		return err
	}
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY})
}
