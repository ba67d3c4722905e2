package history

import (
	"cmp"
	"slices"
	"time"

	"opencode-pty-supervisor/internal/api"
)

const (
	// recordCost is about what the index takes for a file.
	recordCost = 256
	// Files that did not fit are tried again with at most a fiftieth of the time.
	retryLeisure = 50
)

func (x *index) usage() int64 {
	size := x.tx.Size()
	for _, length := range x.Packs {
		size += length
	}
	return size
}

// roomy is the part of the budget that leaves space for the next commands.
func (x *index) roomy() int64 { return x.Budget - x.Budget/8 }

// saveWithinBudget reads the files that need it. What a command has destroyed outranks what it
// has created, so new content gets only the room that the pinned checkpoints leave.
func (c *checkpoint) saveWithinBudget(findings []*finding) error {
	var unread []*finding
	var need int64
	for _, f := range findings {
		if f.unread {
			unread, need = append(unread, f), need+costOf(f)
		}
	}
	c.Progress.Unsaved.Store(int64(len(unread)))
	limit := c.meta.Budget
	if c.entry.Kind == api.Outside {
		limit = c.roomy()
	}
	if len(unread) == 0 || c.usage()+need <= limit {
		return c.saveAll(unread)
	}
	began := time.Now()
	defer func() { c.retryAt = time.Now().Add(time.Since(began) * retryLeisure) }()

	pinned := c.pinnedContent()
	room := limit - pinned.bytes
	slices.SortFunc(unread, func(a, b *finding) int { return cmp.Compare(a.after.size, b.after.size) })
	sure := 0
	for ; sure < len(unread) && costOf(unread[sure]) <= room; sure++ {
		room -= costOf(unread[sure])
	}
	if err := c.saveAll(unread[:sure]); err != nil {
		return err
	}
	for _, f := range unread[:sure] {
		pinned.count(f.name, f.after, 1)
	}
	return c.saveWhatFits(unread[sure:], pinned, limit)
}

func costOf(f *finding) int64 { return f.after.size + f.after.size/1000 + recordCost }

// saveWhatFits measures each file before it saves it, since it may compress well, or have
// only been moved. After one has failed to fit, the larger ones may bring nothing new.
func (c *checkpoint) saveWhatFits(files []*finding, pinned *tally, limit int64) error {
	r := reader{checkpoint: c}
	for _, f := range files {
		room := limit - pinned.bytes
		measure := func(s sum, chunk []byte) error {
			if pinned.refs[s] > 0 {
				return nil
			}
			if room -= int64(len(r.compress(chunk))); room < recordCost {
				return errUnread(overBudget)
			}
			return nil
		}
		err := r.read(f, measure)
		if err == nil && f.after.left == saved && f.after.isFile() {
			err = r.read(f, r.keep)
			pinned.count(f.name, f.after, 1)
		}
		if c.Progress.saved(); err != nil {
			return err
		}
		if f.after.left == overBudget {
			limit = 0
		}
	}
	return nil
}

// pinsFor returns the entries whose earlier checkpoint must be kept: the first of each running
// command, and the latest command's first and last. They are sorted.
func (x *index) pinsFor(running []Run, latest entry) []int64 {
	var pins []int64
	if latest.ID != 0 {
		pins = append(pins, latest.ID)
	}
	for _, run := range slices.Concat(running, latest.Runs) {
		pins = append(pins, run.First)
	}
	slices.Sort(pins)
	return slices.Compact(pins)
}

func (x *index) latestOfSessions() entry {
	e, _ := x.newest(func(e entry) bool { return e.Kind == api.BySession })
	return e
}

// pinnedContent counts the latest checkpoint, which precedes this one, and the pinned ones.
func (c *checkpoint) pinnedContent() *tally {
	latest := c.entry
	if latest.Kind != api.BySession {
		latest = c.latestOfSessions()
	}
	t, pins := c.tallyNodes(), c.pinsFor(c.running, latest)
	if len(pins) == 0 {
		return t
	}
	seen := map[string]bool{}
	for e := range c.entriesFrom(pins[0]) {
		if _, isPin := slices.BinarySearch(pins, e.ID); isPin {
			clear(seen)
		}
		for _, change := range c.changesOf(e) {
			if !seen[change.name] {
				seen[change.name] = true
				t.count(change.name, change.before, 1)
			}
		}
	}
	return t
}

// A tally adds up the space that some nodes take, with each chunk counted once.
type tally struct {
	*index
	refs map[sum]int32
	// bytes is all of it, and records the index's part.
	bytes, records int64
}

func (x *index) tallyNodes() *tally {
	t := &tally{index: x, refs: map[sum]int32{}}
	for _, bucket := range []string{nodesBucket, heldBucket} {
		for key, n := range x.nodes(bucket, "") {
			t.count(key, n, 1)
		}
	}
	return t
}

// count adds a node, or with a sign of -1 takes it away.
func (t *tally) count(name string, n node, sign int32) {
	const nodeCost, placeCost = 64, 72
	records, content := int64(len(name)+len(n.content)+nodeCost), int64(0)
	for s := range n.chunks() {
		if t.refs[s] += sign; t.refs[s] == max(sign, 0) {
			at, _ := t.packs.find(s)
			records, content = records+placeCost, content+int64(at.length)
		}
	}
	t.records += int64(sign) * records
	t.bytes += int64(sign) * (records + content)
}

func (t *tally) countChanges(changes []*change, sign int32) {
	for _, c := range changes {
		t.count(c.name, c.before, sign)
		t.count("", c.after, sign)
	}
}
