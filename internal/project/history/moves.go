package history

import (
	"maps"
	"slices"

	"opencode-pty-supervisor/internal/nofollow"

	"golang.org/x/sys/unix"
)

// What an entry has added may be no new thing, but one moved out of an ignored place. To remove
// it would destroy what the command itself had not.

// findMoves plans to move such things back, or else to keep them.
func (p *plan) findMoves(changes []*change, sel selection) {
	origins := map[int64]*change{}
	// What had a second link in a covered place can go without loss, even if that link has changed since.
	for name, l := range p.later {
		if l.was.isCovered() && !isHeld(name) && p.changeOf(p.target.ID, name) == nil {
			origins[l.was.inode] = &change{name: name, before: l.was}
		}
	}
	// Where commands overlap, the two halves of a move can be in neighbouring entries.
	for _, id := range []int64{p.target.ID - 1, p.target.ID + 1, p.target.ID} {
		for name, data := range p.each(changesBucket, idKey(id), "") {
			if c := readChange(name, data); c.before.exists() && !isHeld(name) && (id == p.target.ID || c.before.isCovered()) {
				origins[c.before.inode] = c
			}
		}
	}
	for _, c := range changes { // a directory comes before what is in it
		origin := origins[c.after.inode]
		isAccountedFor := origin != nil && origin.before.isCovered() || origin == nil && c.after.isDir() // its files speak for it
		if c.before.exists() || isHeld(c.name) || isAccountedFor || !sel.has(c.name) || p.isMoved(c.name) || !p.isOlderThanTarget(c) {
			continue
		}
		if origin != nil && !p.current(origin.name).exists() {
			p.moves[c.name] = origin.name
			p.lost[origin.before.left] = slices.DeleteFunc(p.lost[origin.before.left], func(name string) bool { return name == origin.name })
			p.makeWay(&change{name: origin.name, after: origin.before})
		} else {
			p.moves[c.name], p.strays = "", append(p.strays, c.name)
		}
	}
	maps.DeleteFunc(p.steps, func(name string, _ *change) bool { return p.isMoved(name) })
	p.conflicts, p.kept = slices.DeleteFunc(p.conflicts, p.isMoved), slices.DeleteFunc(p.kept, p.isMoved)
}

func (p *plan) isMoved(name string) bool {
	for ; name != "" && len(p.moves) > 0; name = parentOf(name) {
		if _, is := p.moves[name]; is {
			return true
		}
	}
	return false
}

// isOlderThanTarget goes by the time of birth, since inode numbers are used again. A file with
// another link can go without loss.
func (p *plan) isOlderThanTarget(c *change) bool {
	var stat unix.Statx_t
	if p.target.Since == 0 || p.isInGit(c.name) {
		return false
	}
	err := nofollow.At(p.pathOf(c.name), func(dir int, base string) error {
		return unix.Statx(dir, base, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BASIC_STATS|unix.STATX_BTIME, &stat)
	})
	return err == nil && stat.Mask&unix.STATX_BTIME != 0 && int64(stat.Ino) == c.after.inode && (c.after.isDir() || stat.Nlink == 1) &&
		stat.Btime.Sec*1e9+int64(stat.Btime.Nsec) < p.target.Since
}

// moveBack comes once the directories are in place.
func (u *undo) moveBack() error {
	for from, to := range u.moves {
		if to == "" {
			continue
		}
		if err := u.take(&change{name: to}, func(_ *change, toDir int, toBase string) error {
			return nofollow.At(u.pathOf(from), func(fromDir int, fromBase string) error {
				return unix.Renameat2(fromDir, fromBase, toDir, toBase, unix.RENAME_NOREPLACE)
			})
		}); err != nil {
			return err
		}
		// The directories that the entry made for it could not be removed until now.
		for dir := parentOf(from); u.steps[dir] != nil && !u.steps[dir].after.exists(); dir = parentOf(dir) {
			_ = nofollow.At(u.pathOf(dir), func(outer int, base string) error { return unix.Unlinkat(outer, base, unix.AT_REMOVEDIR) })
		}
	}
	return nil
}

// movedNames returns both names of each move.
func (p *plan) movedNames() (names []string) {
	for from, to := range p.moves {
		if to != "" {
			names = append(names, from, to)
		}
	}
	return names
}
