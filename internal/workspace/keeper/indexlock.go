package keeper

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// While git has its index locked, it may record what lstat says. It would take the cover of a
// deleted file for a new symlink, so for that time the name is made to look truly absent.
// That cannot last, since a plain write to the name then fails.
//
// A file that git itself removes meanwhile is only made blank. Git mostly writes it again at
// once, in older merges with a plain write. If it has not when it unlocks, the file is deleted.

// lockGrace is the time that a call which makes a lock has to get there.
const lockGrace = time.Second

func isIndexLock(name string) bool {
	return strings.HasSuffix(name, ".lock") && strings.Contains(name, "index") || strings.HasPrefix(name, stashIndex)
}

// stashIndex begins the name of a temporary index. `git stash` looks at files without a lock
// while it has one, so the index itself counts as one until git removes it.
const stashIndex = "index.stash."

// looksAbsent is about a deleted file. A submodule's .git is the other way round: git never
// adds it to an index, and writes it under a lock. Only `git submodule update` asks lstat
// about it, and that removes the submodule's index just before it writes the file.
func (w *Ward) looksAbsent(path string) bool {
	if filepath.Base(path) == ".git" {
		return len(w.locks) == 0 && !w.relinking[path]
	}
	return len(w.locks) > 0
}

// noteRelinking is told of each name that the session removes.
func (w *Ward) noteRelinking(path string) {
	if delete(w.relinking, path); filepath.Base(path) != "index" {
		return
	}
	if link := w.policy.WorkTreeFor(filepath.Dir(path)) + "/.git"; w.isFree(link) {
		w.relinking[link] = true
		w.refit(link)
	}
}

// An indexLock is one that a thread of the session has asked for.
type indexLock struct {
	thread int
	since  time.Time
}

func (w *Ward) hasLock(thread int) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(w.locks)), func(l indexLock) bool { return l.thread == thread })
}

func (w *Ward) lockIndex(path string, thread int) {
	w.deleteBlanks()
	w.keeper.catchUp(false)
	w.locks[path] = indexLock{thread, time.Now()}
	w.refitFiles()
}

func (w *Ward) unlockIndex(path string) {
	if _, has := w.locks[path]; has {
		delete(w.locks, path)
		w.deleteBlanks()
		w.refitFiles()
	}
}

// noteAside looks for older merges that take a blank file for an untracked one in their way.
// They then make room for NAME~BRANCH, and write that.
func (w *Ward) noteAside(path string, thread int) {
	name := filepath.Dir(path) + "/" + beforeTilde(filepath.Base(path))
	if _, isBlank := w.blank[name]; isBlank && name != path && w.hasLock(thread) {
		w.blank[name] = path
	}
}

func beforeTilde(name string) string {
	name, _, _ = strings.Cut(name, "~")
	return name
}

func (w *Ward) deleteBlanks() {
	for path, aside := range w.blank {
		if delete(w.blank, path); w.keeper.store.IsBlank(path) && (aside == "" || w.cell.Move(aside, path) != nil) {
			_ = w.changed(path, w.keeper.store.Delete(path, "")) // it is then held as emptied
		}
	}
}

// dropStaleLocks forgets those that were removed in a way that is not intercepted.
func (w *Ward) dropStaleLocks() {
	for path, lock := range w.locks {
		if time.Since(lock.since) > lockGrace && !exists(path) {
			w.unlockIndex(path)
		}
	}
}

func (w *Ward) refitFiles() {
	var covered []string
	for path, g := range w.guards {
		if g.Cover != "" && w.isFree(path) {
			covered = append(covered, path)
		}
	}
	w.refit(covered...)
}
