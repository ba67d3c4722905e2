package keeper

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/sandbox"
)

// A held name is a mount point, so the kernel refuses to remove or replace it. Git does both
// to a tracked file. This file does to the copy what such a call would have done.

// names are the last parts of a session's guarded paths.
type names struct{ files, copiedDirs, dirs map[string]bool }

func (w *Ward) updateNames() {
	if !w.intercepts {
		return
	}
	n := &names{map[string]bool{}, map[string]bool{}, map[string]bool{policy.WorkTreesDir: true}}
	for path, g := range w.guards {
		switch name := filepath.Base(path); {
		case w.holdsFile(path):
			n.files[name] = true
		case isCopy(g) && w.keeper.store.IsDir(path):
			n.copiedDirs[name], n.dirs[name] = true, true
		case g.Kind == sandbox.GuardPin:
			n.dirs[name] = true
		}
	}
	w.names.Store(n)
}

// Wants implements sandbox.Interceptor.
func (w *Ward) Wants(op sandbox.Op, name string) bool {
	n, base := w.names.Load(), filepath.Base(name)
	switch {
	case op == sandbox.OpMakeDir || op == sandbox.OpRemoveDir:
		return n.dirs[base]
	case n.files[base] || len(n.files) > 0 && isIndexLock(base) || n.files[beforeTilde(base)]:
		return true
	case op == sandbox.OpRemove && base == "index" && n.files[".git"]:
		return true
	case op != sandbox.OpRename:
		return false
	}
	for part := range strings.SplitSeq(name, "/") {
		if n.copiedDirs[part] {
			return true
		}
	}
	return n.dirs[base]
}

// Answer implements sandbox.Interceptor.
func (w *Ward) Answer(call sandbox.Call) error {
	w.keeper.await()
	defer w.keeper.unlock()
	if !slices.Contains(w.keeper.wards, w) {
		return sandbox.ErrContinue
	}
	switch call.Op {
	case sandbox.OpRemove:
		return w.remove(call.Path, call.Thread)
	case sandbox.OpCreate:
		return w.create(call.Path, call.Thread)
	case sandbox.OpSymlink:
		return w.symlink(call.Path, call.From)
	case sandbox.OpRename:
		if strings.HasPrefix(filepath.Base(call.Path), stashIndex) {
			w.lockIndex(call.Path, call.Thread)
		}
		return w.rename(call.From, call.Path, call.Flags)
	case sandbox.OpMakeDir:
		return w.makeDir(call.Path)
	default:
		return w.removeDir(call.Path)
	}
}

// holdsFile reports whether the session has a copy of a single file at path.
func (w *Ward) holdsFile(path string) bool {
	return isCopy(w.guards[path]) && w.keeper.store.IsFile(path)
}

// isFree reports whether path is a held file that sessions have deleted, and not written since.
func (w *Ward) isFree(path string) bool {
	if !w.holdsFile(path) {
		return false
	}
	if adopted, _ := w.keeper.store.AdoptWritten(path); adopted {
		w.keeper.refit(path)
	}
	_, isBlank := w.blank[path]
	return w.keeper.store.IsDeleted(path) || isBlank && w.keeper.store.IsBlank(path)
}

// changed shows all sessions what has been done to a name, and gives an error an errno.
func (w *Ward) changed(path string, err error) error {
	w.keeper.refit(path)
	if _, hasErrno := errors.AsType[unix.Errno](err); err != nil && !hasErrno {
		return unix.EIO
	}
	return err
}

// remove succeeds for a deleted file too, since its name is still listed.
func (w *Ward) remove(path string, thread int) error {
	w.noteAside(path, thread)
	w.noteRelinking(path)
	if w.unlockIndex(path); !w.holdsFile(path) || !exists(path) {
		return sandbox.ErrContinue
	}
	switch isFree := w.isFree(path); {
	case w.hasLock(thread) && filepath.Base(path) != ".git":
		w.blank[path] = ""
		return w.changed(path, w.keeper.store.Blank(path))
	case isFree:
		return nil
	}
	return w.changed(path, w.keeper.store.Delete(path, ""))
}

func (w *Ward) create(path string, thread int) error {
	if isIndexLock(filepath.Base(path)) {
		w.lockIndex(path, thread)
	}
	if isCopy(w.guards[path]) && !exists(path) { // the host has removed it, so the new file is the session's
		w.unguard([]string{path})
	}
	if !w.isFree(path) {
		return sandbox.ErrContinue
	}
	return w.changed(path, w.keeper.store.Revive(path))
}

func (w *Ward) symlink(path, text string) error {
	if !w.isFree(path) || text == "" {
		return sandbox.ErrContinue
	}
	if held.IsCoverText(text) { // a patch from `git diff` is applied, as pre-commit does
		text = ""
	}
	return w.changed(path, w.keeper.store.Delete(path, text))
}

// rename copies a file where a mount is in the way, since git gives up on EXDEV. For
// anything else it answers EXDEV, on which mv copies and removes.
func (w *Ward) rename(from, to string, flags uint32) error {
	w.unlockIndex(from)
	fromCopy, _ := w.coverOf(from)
	toCopy, _ := w.coverOf(to)
	switch isFree := w.isFree(to); {
	case w.guards[from].Kind == sandbox.GuardPin && w.guards[from].Path == from:
		return w.moveWorkTree(from, to)
	case fromCopy == toCopy && from != fromCopy.Path && to != toCopy.Path, !isCopy(fromCopy) && !isCopy(toCopy), from == to:
		return sandbox.ErrContinue
	case w.isFree(from):
		return unix.ENOENT
	case flags&^unix.RENAME_NOREPLACE != 0, to == toCopy.Path && !w.holdsFile(to), from == fromCopy.Path && !w.holdsFile(from) && !w.keeper.store.IsDir(from):
		return sandbox.ErrContinue
	case flags != 0 && w.holdsFile(to) && !isFree:
		return unix.EEXIST
	case flags != 0 && !isFree, from == fromCopy.Path && !w.holdsFile(from):
		return unix.EXDEV
	}
	return w.move(from, to)
}

func (w *Ward) move(from, to string) error {
	store := w.keeper.store
	wasCovered, link := w.holdsFile(to) && w.guards[to].Cover != "", store.LinkAt(to)
	if wasCovered {
		if err := w.changed(to, store.Revive(to)); err != nil {
			return err
		}
	}
	err := w.cell.Move(from, to)
	if err != nil && wasCovered {
		_ = w.changed(to, store.Delete(to, link))
	}
	switch {
	case errors.Is(err, unix.ENOENT):
		return unix.ENOENT
	case err != nil:
		return unix.EXDEV
	case w.holdsFile(from):
		return w.changed(from, store.Delete(from, ""))
	}
	return nil
}
