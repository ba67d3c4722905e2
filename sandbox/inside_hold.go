package sandbox

import (
	"errors"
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

var errSourceGone = errors.New("the host keeps removing it")

// hold starts again if the host removes the source after it was fetched, since that cannot be mounted.
func (h *holder) hold(g Guard) (err error) {
	for range maxGuardAttempts {
		if err = h.stack(g); !errors.Is(err, errSourceGone) {
			break
		}
	}
	return err
}

// stack puts up to three mounts on the path: the source, the cover and the absence. It
// changes only what is not yet as the guard says.
func (h *holder) stack(g Guard) error {
	attr := uint64(plainAttr)
	if g.Kind == GuardFreeze {
		attr = readOnlyAttr
	}
	source, sourceStat, err := h.fetch(g.Source, attr)
	if err != nil {
		return err
	}
	defer unix.Close(source)
	if isRegular(&sourceStat) {
		peel(g.Path, g.Uncover)
	}
	var top unix.Stat_t
	if g.Source == g.Path && unix.Lstat(g.Path, &top) == nil && top.Nlink == 0 {
		_ = unix.Unmount(g.Path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // nothing can be mounted on what the host has removed
	}
	held := false
	err = guardAt(opener(g.Path), func(target int, stat *unix.Stat_t) error {
		mounted := isMounted(g.Path)
		switch held = source >= 0 && isDir(stat) == isDir(&sourceStat) && (mounted || g.OverLink || !isSymlink(stat)); {
		case !held && mounted && source < 0:
			return nil
		case !held:
			return cover(target, target, "")
		case mounted && (idOf(stat) == idOf(&sourceStat) || g.Cover != ""):
			return nil
		}
		err := attach(source, target)
		if err != nil && unix.Fstat(source, stat) == nil && stat.Nlink == 0 {
			return errSourceGone
		}
		return err
	})
	if err != nil || !held || g.Cover == "" {
		return err
	}
	if err = h.putInFront(g.Cover, g.Path); err != nil || !g.Absent {
		return err
	}
	return h.vanisher.vanish(g.Path, h)
}

// peel removes a file's absence, and its cover too if asked. Each has a mount beneath it,
// so the host's file never shows.
func peel(name string, coverToo bool) {
	var top unix.Stat_t
	if unix.Lstat(name, &top) != nil && unix.Unmount(name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) != nil {
		return
	}
	if coverToo && unix.Lstat(name, &top) == nil && isSymlink(&top) {
		_ = unix.Unmount(name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) // fails for a symlink of the host's
	}
}

func (h *holder) putInFront(link, name string) error {
	tree, linkStat, err := h.fetch(link, plainAttr)
	if tree < 0 {
		return err
	}
	defer unix.Close(tree)
	return guardAt(opener(name), func(target int, stat *unix.Stat_t) error {
		if idOf(stat) == idOf(&linkStat) {
			return nil
		}
		return attach(tree, target)
	})
}

func opener(name string) func() (int, error) {
	return func() (int, error) { return openBeneath(unix.AT_FDCWD, name) }
}

func attachOn(tree int, name string) error {
	return guardAt(opener(name), func(target int, _ *unix.Stat_t) error { return attach(tree, target) })
}

// fetch returns a mount of a path of the host's, or -1 if that is missing.
func (h *holder) fetch(name string, attr uint64) (tree int, stat unix.Stat_t, err error) {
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
			tree, err = cloneTree(source, "", attr)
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
