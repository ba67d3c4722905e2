package history

import (
	"encoding/binary"
	"encoding/json"
	"iter"
	"slices"
	"strings"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
)

const (
	// MaxRuns is how many commands an entry names, and maxPaths how many of its files.
	MaxRuns  = 8
	maxPaths = 3
)

// A Run is one command. Its fields are part of the stored format.
type Run struct {
	// Command is printable, and on one line.
	Command string
	// First is the first entry that it had a part in, or 0.
	First int64
}

// An entry is the difference between two checkpoints. Its fields are part of the stored format.
type entry struct {
	ID   int64
	Time time.Time
	// Since is when the earlier checkpoint was last known to be current, as a file's ctime, or 0.
	Since int64 `json:",omitempty"`
	// Kind is one of those in package api.
	Kind string
	Runs []Run `json:",omitempty"`
	// Quiet says that no command's end closed it, so that it may hold the user's own edits.
	Quiet  bool `json:",omitempty"`
	Undone bool `json:",omitempty"`
	// Target is the entry that an undo was for. Whole says that it undid all of that, and
	// Interrupted that it never finished.
	Target      int64 `json:",omitempty"`
	Whole       bool  `json:",omitempty"`
	Interrupted bool  `json:",omitempty"`

	// Changes counts its records. The next three count files, or directories if it has no files.
	Changes                  int
	Added, Modified, Deleted int
	// Paths are the first few, as printable text.
	Paths []string
}

func idKey(id int64) []byte { return binary.BigEndian.AppendUint64(nil, uint64(id)) }

func readEntry(data []byte) (e entry) {
	must(json.Unmarshal(data, &e))
	return e
}

func (x *index) entry(id int64) (entry, bool) {
	if data := x.get(entriesBucket, idKey(id)); data != nil {
		return readEntry(data), true
	}
	return entry{}, false
}

// entriesFrom yields those from an ID on, the oldest first.
func (x *index) entriesFrom(id int64) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		for _, data := range x.each(entriesBucket, nil, string(idKey(id))) {
			if !yield(readEntry(data)) {
				return
			}
		}
	}
}

// entriesBefore yields those with a lower ID, the newest first.
func (x *index) entriesBefore(id int64) iter.Seq[entry] {
	return func(yield func(entry) bool) {
		cursor := x.tx.Bucket([]byte(entriesBucket)).Cursor()
		key, sealed := cursor.Seek(idKey(id))
		if key == nil {
			key, sealed = cursor.Last()
		} else {
			key, sealed = cursor.Prev()
		}
		for key != nil && yield(readEntry(unseal(key, sealed))) {
			key, sealed = cursor.Prev()
		}
	}
}

// newest returns the newest entry that matches.
func (x *index) newest(match func(entry) bool) (entry, bool) {
	for e := range x.entriesBefore(x.LastID + 1) {
		if match(e) {
			return e, true
		}
	}
	return entry{}, false
}

func (x *index) putEntry(e entry) {
	data, err := json.Marshal(e)
	must(err)
	x.put(entriesBucket, idKey(e.ID), data)
}

func readChange(name string, data []byte) *change {
	before, rest := readNode(data)
	after, _ := readNode(rest)
	return &change{name, before, after}
}

// changeOf returns nil if the entry has left the name alone.
func (x *index) changeOf(id int64, name string) *change {
	if data := x.get(changesBucket, append(idKey(id), name...)); data != nil {
		return readChange(name, data)
	}
	return nil
}

// changesOf returns them sorted by name.
func (x *index) changesOf(e entry) (changes []*change) {
	for name, data := range x.each(changesBucket, idKey(e.ID), "") {
		changes = append(changes, readChange(name, data))
	}
	if len(changes) != e.Changes {
		panic("an entry has lost some of its records")
	}
	return changes
}

// nodeBefore returns a name's node in the checkpoint that precedes an entry.
func (x *index) nodeBefore(id int64, name string) node {
	for key := range x.each(entriesBucket, nil, string(idKey(id))) {
		if c := x.changeOf(int64(binary.BigEndian.Uint64([]byte(key))), name); c != nil {
			return c.before
		}
	}
	return x.node(name)
}

// add stores an entry that is not in the index, and fills in what it says of its changes.
func (x *index) add(e *entry, changes []*change) {
	slices.SortFunc(changes, func(a, b *change) int { return strings.Compare(a.name, b.name) })
	for _, c := range changes {
		x.put(changesBucket, append(idKey(e.ID), c.name...), c.after.appendTo(c.before.appendTo(nil)))
	}
	e.Changes, e.Added, e.Modified, e.Deleted, e.Paths = len(changes), 0, 0, 0, nil
	counted := files(changes)
	for _, c := range counted {
		switch statusOf(c) {
		case api.Added:
			e.Added++
		case api.Deleted:
			e.Deleted++
		default:
			e.Modified++
		}
	}
	e.Paths = x.outline(counted, maxPaths)
	x.putEntry(*e)
	x.Entries++
}

// remove returns the changes of the entry that it takes out of the index.
func (x *index) remove(e entry) []*change {
	changes := x.changesOf(e)
	for _, c := range changes {
		x.delete(changesBucket, append(idKey(e.ID), c.name...))
	}
	x.delete(entriesBucket, idKey(e.ID))
	x.Entries--
	return changes
}

// files leaves out the directories that only hold other changes, unless there is nothing else.
func files(changes []*change) []*change {
	isFile := func(n node) bool { return n.exists() && (!n.isDir() || !n.isCovered()) }
	if kept := slices.DeleteFunc(slices.Clone(changes), func(c *change) bool { return !isFile(c.before) && !isFile(c.after) }); len(kept) > 0 {
		return kept
	}
	return changes
}

func statusOf(c *change) string {
	switch {
	case c.after.has(deletion):
		return api.Deleted
	case isHeld(c.name):
		return api.Modified
	case !c.before.exists():
		return api.Added
	case !c.after.exists():
		return api.Deleted
	}
	return api.Modified
}

// outline names the first changes. One name stands for all in a git directory, and comes last.
func (x *index) outline(changes []*change, most int) []string {
	var names, gitDirs []string
	for _, c := range changes {
		if gitDir, rest := x.inGit(c.name); rest != "" && !isHeld(c.name) {
			gitDirs = slices.Compact(append(gitDirs, x.display(gitDir)+"/"))
		} else if names = append(names, x.display(c.name)); len(names) == most {
			break
		}
	}
	names = append(names, gitDirs...)
	for i, name := range names {
		names[i] = printable.Clip(printable.Text(name), 200)
	}
	return names[:min(len(names), most)]
}

// joined returns the changes of several entries as those of one. They are given oldest first.
func joined(parts ...[]*change) (changes []*change) {
	first := map[string]*change{}
	for _, part := range parts {
		for _, c := range part {
			if earlier := first[c.name]; earlier != nil {
				earlier.after = c.after
			} else {
				first[c.name] = new(*c)
				changes = append(changes, first[c.name])
			}
		}
	}
	return slices.DeleteFunc(changes, func(c *change) bool { return c.before.same(c.after) })
}
