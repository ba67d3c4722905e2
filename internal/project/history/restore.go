package history

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/nofollow"
	"opencode-pty-supervisor/internal/printable"
)

// This file takes an undo's steps on the host. Sessions may run meanwhile, so nothing follows a symlink.

const (
	ownerAccess = 0o700
	// keptSuffix is for what is in the way of a step, and could not be saved.
	keptSuffix = ".opty-kept"
)

var errJustChanged = errors.New("it has just changed")

// restore removes from the inside out, writes from the outside in, and then sets the directories' modes.
func (u *undo) restore() error {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(u.steps)), isHeld)
	modes := u.openUp(names)
	defer func() {
		for _, name := range slices.Backward(slices.Sorted(maps.Keys(modes))) {
			_ = chmodDir(u.pathOf(name), modes[name]) // one that has been removed needs none
		}
	}()
	for _, name := range slices.Backward(names) {
		if step := u.steps[name]; isInTheWay(step) {
			if err := u.take(step, u.clear); err != nil && !nofollow.IsGone(err) {
				return err
			}
		}
	}
	if root := u.steps["."]; root != nil && !root.before.exists() {
		_ = os.MkdirAll(parentOf(u.project), 0o755) // if that fails, so does the first step
	}
	for _, name := range names {
		if step := u.steps[name]; step.after.exists() {
			if err := u.take(step, u.write); err != nil {
				return err
			}
			if step.after.isDir() {
				modes[name] = step.after.perm()
			}
		}
	}
	return u.moveBack()
}

// openUp gives the user access to the directories that the steps work in, and returns their modes.
func (u *undo) openUp(names []string) map[string]uint32 {
	dirs, modes := map[string]bool{}, map[string]uint32{}
	for _, name := range names {
		for ; !dirs[name] && !u.isRoot(name); name = parentOf(name) {
			dirs[name] = true
		}
		dirs[name] = true
	}
	for _, name := range slices.Sorted(maps.Keys(dirs)) {
		if dir := u.node(name); dir.isDir() && dir.mode&ownerAccess != ownerAccess && chmodDir(u.pathOf(name), dir.perm()|ownerAccess) == nil {
			modes[name] = dir.perm()
		}
	}
	return modes
}

func chmodDir(path string, perm uint32) error {
	fd, err := nofollow.OpenFD(path, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	return unix.Chmod(nofollow.FDPath(fd), perm)
}

func (u *undo) take(step *change, work func(step *change, dir int, base string) error) error {
	if err := nofollow.At(u.pathOf(step.name), func(dir int, base string) error { return work(step, dir, base) }); err != nil {
		return fmt.Errorf("restore %s: %w", printable.Text(u.display(step.name)), err)
	}
	return nil
}

// checkUnchanged keeps a step from overwriting what has not been saved.
func (u *undo) checkUnchanged(step *change, dir int, base string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil && !nofollow.IsGone(err) {
		return err
	}
	if now := nodeOf(&stat); now.exists() && !now.isUntouched(step.before) && (!now.isLink() || !u.IsPlaceholder(u.pathOf(step.name))) {
		return errJustChanged
	}
	return nil
}

// isInTheWay reports whether a name must be freed, rather than be kept or replaced by a rename.
func isInTheWay(step *change) bool {
	now, want := step.before, step.after
	return now.exists() && (!want.exists() || now.isDir() != want.isDir() || !now.isDir() && !now.isCovered())
}

func (u *undo) clear(step *change, dir int, base string) error {
	now, want := step.before, step.after
	err := u.checkUnchanged(step, dir, base)
	switch {
	case err != nil:
	case now.isDir():
		if err = unix.Unlinkat(dir, base, unix.AT_REMOVEDIR); errors.Is(err, unix.ENOTEMPTY) && want.exists() {
			err = u.setAside(step.name, dir, base)
		} else if errors.Is(err, unix.ENOTEMPTY) || errors.Is(err, unix.EBUSY) && !want.exists() { // it holds later work
			return nil
		}
	case now.isCovered():
		err = unix.Unlinkat(dir, base, 0)
	default:
		err = u.setAside(step.name, dir, base)
	}
	step.before = node{}
	return err
}

func (u *undo) setAside(name string, dir int, base string) error {
	var stat unix.Stat_t
	stem := base[:min(len(base), unix.NAME_MAX-len(keptSuffix)-8)] + keptSuffix
	kept := stem
	for i := 2; unix.Fstatat(dir, kept, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil; i++ {
		kept = stem + strconv.Itoa(i)
	}
	u.aside = append(u.aside, parentOf(name)+"/"+kept)
	return unix.Renameat(dir, base, dir, kept)
}

func (u *undo) write(step *change, dir int, base string) error {
	want := step.after
	if want.isDir() {
		if err := unix.Mkdirat(dir, base, ownerAccess); !errors.Is(err, unix.EEXIST) {
			return err
		}
		return nil
	}
	if want.isFile() && step.before.isFile() && u.guarded[u.pathOf(step.name)] { // a rename would drop the guards
		var content bytes.Buffer
		if err := cmp.Or(u.copyContent(&content, step), u.checkUnchanged(step, dir, base)); err != nil {
			return err
		}
		return u.Shelf(u.project, "").Overwrite(u.pathOf(step.name), content.Bytes(), want.perm()&0o777)
	}
	_ = unix.Unlinkat(dir, temporaryName, 0)
	err := u.create(step, dir)
	if err == nil {
		err = u.checkUnchanged(step, dir, base)
	}
	if err == nil {
		err = unix.Renameat(dir, temporaryName, dir, base)
	}
	if err != nil {
		_ = unix.Unlinkat(dir, temporaryName, 0)
	}
	return err
}

func (u *undo) copyContent(to io.Writer, step *change) error {
	if content, isRewritten := u.rewritten[step.name]; isRewritten {
		_, err := to.Write(content)
		return err
	}
	return u.packs.copy(to, step.after)
}

// create leaves a file's mtime at now, so that a build notices it. Git's index keeps its own,
// by which git tells the files that it must read again.
func (u *undo) create(step *change, dir int) error {
	want := step.after
	if want.isLink() {
		return unix.Symlinkat(want.content, dir, temporaryName)
	}
	fd, err := unix.Openat(dir, temporaryName, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), temporaryName)
	err = cmp.Or(u.copyContent(file, step), unix.Fchmod(fd, want.perm()), file.Close())
	if err == nil && want.meaning != "" {
		err = unix.UtimesNanoAt(dir, temporaryName, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(want.modified)}, unix.AT_SYMLINK_NOFOLLOW)
	}
	return err
}
