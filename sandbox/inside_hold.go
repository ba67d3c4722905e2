package sandbox

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// A holder applies GuardHold. A mount can only be made of what the thread's own mount
// namespace has, so the thread visits the view of the host for each source.
type holder struct {
	guarder
	// inside is the namespace to return to, or -1 before the first visit.
	inside int
}

// hold changes only what is not yet as the guard says.
func (h *holder) hold(g Guard) error {
	source, sourceStat, err := h.fetch(g.Source)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	// The cover is the only symlink that is ever mounted in front of a file's source.
	var top unix.Stat_t
	if isRegular(&sourceStat) && unix.Lstat(g.Path, &top) == nil && isSymlink(&top) && isMounted(g.Path) {
		if err := unix.Unmount(g.Path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil && !isMissing(err) {
			return err
		}
	}
	held := false
	err = guardAt(func() (int, error) { return openBeneath(unix.AT_FDCWD, g.Path) }, func(target int, stat *unix.Stat_t) error {
		switch held = source >= 0 && isDir(stat) == isDir(&sourceStat); {
		case !held:
			return cover(target, target, "")
		case idOf(stat) == idOf(&sourceStat) && isMounted(g.Path):
			return nil
		}
		return attach(source, target)
	})
	if err != nil || !held || g.Cover == "" {
		return err
	}
	link, _, err := h.fetch(g.Cover)
	if link < 0 { // the cover has gone again, and another renewal follows
		return err
	}
	defer unix.Close(link)
	return guardAt(func() (int, error) { return openBeneath(unix.AT_FDCWD, g.Path) }, func(target int, _ *unix.Stat_t) error { return attach(link, target) })
}

// fetch returns a writable mount of a path of the host's, or -1 if that is missing.
func (h *holder) fetch(name string) (tree int, stat unix.Stat_t, err error) {
	if h.inside < 0 {
		if h.inside, err = unix.Openat(h.hostProc, "thread-self/ns/mnt", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return -1, stat, fmt.Errorf("open a mount namespace: %w", err)
		}
	}
	if err := h.host.enter(); err != nil {
		return -1, stat, err
	}
	tree = -1
	source, err := openBeneath(unix.AT_FDCWD, name)
	if err == nil {
		if err = unix.Fstat(source, &stat); err == nil {
			tree, err = cloneTree(source, "", plainAttr)
		}
		_ = unix.Close(source)
	}
	if returnErr := unix.Setns(h.inside, unix.CLONE_NEWNS); returnErr != nil {
		_ = unix.Close(tree)
		return -1, stat, returnErr
	}
	if isUnreachable(err) {
		return -1, unix.Stat_t{}, nil
	}
	return tree, stat, err
}

func (h *holder) close() { _ = unix.Close(h.inside) }
