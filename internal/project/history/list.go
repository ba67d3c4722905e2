package history

import (
	"cmp"
	"fmt"
	"slices"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/printable"
)

// pageEntries keeps a page within one reply.
const pageEntries = 500

// List returns a page of the entries before an ID, or with 0 of the newest.
func (s *Store) List(before int64) (page api.Entries, err error) {
	page.Entries = []api.Entry{}
	if !s.Has(s.project) {
		return page, nil
	}
	err = s.use(func(x *index) error {
		for e := range x.entriesBefore(cmp.Or(before, x.LastID+1)) {
			if page.More = len(page.Entries) == pageEntries; page.More {
				return nil
			}
			page.Entries = append(page.Entries, e.describe())
		}
		page.Notices = x.leftOut()
		return nil
	})
	return page, err
}

func (e entry) describe() api.Entry {
	d := api.Entry{
		ID: e.ID, Time: e.Time, Kind: e.Kind, Commands: []string{}, Quiet: e.Quiet, Undone: e.Undone, Undoes: e.Target,
		Files: e.Added + e.Modified + e.Deleted, Added: e.Added, Modified: e.Modified, Deleted: e.Deleted, Paths: append([]string{}, e.Paths...),
	}
	for _, run := range e.Runs {
		d.Commands = append(d.Commands, run.Command)
	}
	switch e.Kind {
	case api.ByUndo:
		d.Commands = append(d.Commands, fmt.Sprintf("opty undo %d", e.Target))
	case api.ByAccept, api.ByReject:
		d.Commands = append(d.Commands, "opty "+e.Kind)
	}
	return d
}

func (e entry) label() string { return e.describe().Label() }

// A selection is some names, each with what is beneath it. None means all.
type selection []string

func (s *Store) selectionOf(paths []string) (names selection) {
	for _, path := range paths {
		names = append(names, s.nameOf(path))
	}
	return names
}

func (sel selection) has(name string) bool {
	return len(sel) == 0 || slices.ContainsFunc(sel, func(dir string) bool { return pathname.Within(hostName(name), dir) })
}

const noEntries = "no command has changed this project, as far as its history goes"

// choose finds the entry that the user means, or says why there is none.
func (x *index) choose(choice api.Choice) (e entry, refusal string) {
	var found bool
	if choice.ID == 0 {
		e, found = x.newest(func(e entry) bool { return e.Kind == api.BySession && !e.Undone })
	} else {
		e, found = x.entry(choice.ID)
	}
	switch {
	case found:
		return e, x.checkSelection(e, x.selectionOf(choice.Paths))
	case choice.ID != 0 && choice.ID <= x.LastID:
		return e, fmt.Sprintf("entry %d has been dropped; `opty history` lists those that are left", choice.ID)
	case choice.ID != 0:
		return e, fmt.Sprintf("there is no entry %d; `opty history` lists them", choice.ID)
	case x.Entries == 0:
		return e, noEntries
	}
	return e, "no entry of a session is left that has not been undone; `opty history` lists all entries"
}

// checkSelection objects to a path that the entry has not changed.
func (x *index) checkSelection(e entry, sel selection) string {
	for _, name := range sel {
		if x.touches(e, name) {
			continue
		}
		refusal := e.label() + " did not change " + printable.Text(x.display(name))
		if other, found := x.newest(func(other entry) bool { return x.touches(other, name) }); found {
			refusal += "; " + other.label() + " did"
		}
		return refusal
	}
	return ""
}

func (x *index) touches(e entry, dir string) bool {
	for range x.each(changesBucket, append(idKey(e.ID), dir+"/"...), "") {
		return true
	}
	for name := range x.each(changesBucket, append(idKey(e.ID), '@'), "") {
		if pathname.Within(hostName("@"+name), dir) {
			return true
		}
	}
	return x.changeOf(e.ID, dir) != nil
}
