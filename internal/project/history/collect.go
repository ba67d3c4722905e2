package history

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"

	"opencode-pty-supervisor/internal/api"
)

const (
	// Lifetime is how long an entry is kept.
	Lifetime = 7 * 24 * time.Hour
	// At maxEntries, a tenth of them is dropped.
	maxEntries = 10_000
)

// collectIfDue drops entries if the store is over its budget, or the oldest has expired.
func (x *index) collectIfDue(running []Run, now time.Time) error {
	isDue := x.usage() > max(x.Budget, x.Irreducible) || x.Entries > maxEntries
	for oldest := range x.entriesFrom(0) {
		isDue = isDue || now.Sub(oldest.Time) > Lifetime
		break
	}
	if !isDue {
		return nil
	}
	live := x.dropEntries(x.pinsFor(running, x.latestOfSessions()), now)
	if err := x.commit(); err != nil {
		return err
	}
	if err := x.repack(live); err != nil {
		return err
	}
	if x.tx.Size() > live.records+live.records/4+x.Budget/64 {
		if err := x.compact(); err != nil {
			return err
		}
	}
	if x.Irreducible = 0; x.usage() > x.Budget {
		x.Irreducible = x.usage() + x.Budget/64
	}
	return x.commit()
}

// dropEntries takes the oldest first. From the first pin on, it first joins what it can, since
// that keeps the checkpoint before them. It returns what is still in use.
func (x *index) dropEntries(pins []int64, now time.Time) *tally {
	live, entries := x.tallyNodes(), slices.Collect(x.entriesFrom(0))
	for _, e := range entries {
		live.countChanges(x.changesOf(e), 1)
	}
	isTooMuch := func() bool { return live.bytes > x.roomy() || x.Entries > maxEntries-maxEntries/10 }
	for len(entries) > 0 && (now.Sub(entries[0].Time) > Lifetime || isTooMuch() && (len(pins) == 0 || entries[0].ID < pins[0])) {
		live.countChanges(x.remove(entries[0]), -1)
		entries = entries[1:]
	}
	for len(entries) > 0 && isTooMuch() {
		first, rest := entries[0], entries[1:]
		canJoin := func(e entry) bool { return !slices.Contains(pins, e.ID) && first.continuesIn(e) }
		// The number to join doubles, so that the changes are not written again for each entry.
		for most := 1; len(rest) > 0 && canJoin(rest[0]) && isTooMuch(); most *= 2 {
			more := 1
			for more < min(most, len(rest)) && canJoin(rest[more]) {
				more++
			}
			first, rest = x.join(first, rest[:more], live), rest[more:]
		}
		entries = rest
	}
	for _, e := range slices.Collect(x.entriesFrom(0)) {
		isPinned := slices.Contains(pins, e.ID) || slices.ContainsFunc(e.Runs, func(run Run) bool { return slices.Contains(pins, run.First) })
		if isTooMuch() && !isPinned {
			live.countChanges(x.remove(e), -1)
		}
	}
	return live
}

// continuesIn reports whether the next entry is more of the same: the user's own edits, or a command's that still ran.
func (e entry) continuesIn(next entry) bool {
	sharesRun := slices.ContainsFunc(next.Runs, func(run Run) bool { return slices.Contains(e.Runs, run) })
	return !e.Undone && !next.Undone && (sharesRun || e.Kind == api.Outside && next.Kind == api.Outside)
}

// join makes one entry of several. It may then hold the user's own edits.
func (x *index) join(first entry, later []entry, live *tally) entry {
	var parts [][]*change
	for _, e := range append([]entry{first}, later...) {
		changes := x.remove(e)
		live.countChanges(changes, -1)
		parts, first.Time = append(parts, changes), e.Time
		for _, run := range e.Runs {
			if len(first.Runs) < MaxRuns && !slices.Contains(first.Runs, run) {
				first.Runs = append(first.Runs, run)
			}
		}
	}
	changes := joined(parts...)
	first.Quiet = first.Kind == api.BySession
	x.add(&first, changes)
	live.countChanges(changes, 1)
	return first
}

// repack copies the live chunks out of each pack that has others too, and removes that pack.
func (x *index) repack(live *tally) error {
	type chunk struct {
		sum
		place
	}
	kept, used := map[uint32][]chunk{}, map[uint32]int64{}
	var dead []sum
	for key, data := range x.each(chunksBucket, nil, "") {
		if c := (chunk{sum([]byte(key)), readPlace(data)}); live.refs[c.sum] > 0 {
			kept[c.pack], used[c.pack] = append(kept[c.pack], c), used[c.pack]+int64(c.length)
		} else {
			dead = append(dead, c.sum)
		}
	}
	for _, s := range dead {
		x.delete(chunksBucket, s[:])
	}
	wasteful := slices.DeleteFunc(slices.Sorted(maps.Keys(x.Packs)), func(pack uint32) bool { return used[pack] == x.Packs[pack] })
	if slices.Contains(wasteful, x.LastPack) {
		x.LastPack++
	}
	// The emptiest go first, which frees a full disk.
	slices.SortStableFunc(wasteful, func(a, b uint32) int { return cmp.Compare(used[a], used[b]) })
	for _, pack := range wasteful {
		slices.SortFunc(kept[pack], func(a, b chunk) int { return cmp.Compare(a.offset, b.offset) })
		for _, c := range kept[pack] {
			block, err := x.packs.block(c.place)
			if err == nil {
				err = x.packs.add(c.sum, block)
			}
			if err != nil {
				return err
			}
		}
		delete(x.Packs, pack)
		if err := cmp.Or(x.commit(), x.flusher.now()); err != nil { // a loss of power must not cost what was moved
			return err
		}
		_ = os.Remove(x.packs.path(pack))
	}
	x.removeStrayPacks()
	return x.commit()
}

// removeStrayPacks removes those that a killed supervisor has left.
func (x *index) removeStrayPacks() {
	files, _ := os.ReadDir(x.dir + "/packs")
	for _, file := range files {
		if pack, err := strconv.ParseUint(file.Name(), 10, 32); err == nil && x.Packs[uint32(pack)] == 0 {
			_ = os.Remove(x.packs.path(uint32(pack)))
		}
	}
}

// compact rewrites the index, whose file never shrinks by itself.
func (x *index) compact() error {
	must(x.tx.Rollback())
	err := replaceDB(x.dir+"/index", func(db *bolt.DB) error { return cmp.Or(bolt.Compact(db, x.db, 4<<20), db.Sync()) })
	if err != nil {
		return err
	}
	db, err := openDB(x.dir + "/index")
	if err != nil {
		return err
	}
	_, x.db = x.db.Close(), db
	x.tx, err = db.Begin(true)
	return err
}
