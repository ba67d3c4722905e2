package api

import (
	"fmt"
	"slices"
	"time"
)

// The operations on a project's history. Each takes a directory descriptor.
const (
	OpHistory  = "history"  // History: Entries
	OpDiff     = "diff"     // Diff: DiffPage
	OpUndo     = "undo"     // Undo: Undone
	OpProgress = "progress" // Scope: Progress
)

// The values of Entry.Kind. They are stored too.
const (
	BySession = "session"
	ByUndo    = "undo"
	ByAccept  = "accept"
	ByReject  = "reject"
	// Outside is for changes while no session with a history ran.
	Outside = "outside"
)

// A Place selects a project's history.
type Place struct {
	// Project is as in a Scope.
	Project string `json:"project,omitempty"`
	// Dir, if set, is an absolute path that stands for the request's directory, which is gone.
	Dir string `json:"dir,omitempty"`
}

// History asks for a page of entries.
type History struct {
	Place
	// Before is the last ID of the page before, or 0 for the first.
	Before int64 `json:"before,omitempty"`
}

// Entries answers History, the newest first.
type Entries struct {
	Entries []Entry `json:"entries"`
	More    bool    `json:"more,omitempty"`
	// Notices say what is left out of the history.
	Notices []string `json:"notices,omitempty"`
}

// An Entry is the difference between two checkpoints. All its text is printable.
type Entry struct {
	ID   int64     `json:"id"`
	Time time.Time `json:"time"`
	Kind string    `json:"kind"`
	// Commands ran in between. The one whose end closed the entry is the first.
	Commands []string `json:"commands"`
	// Files is the sum of the next three, and Paths are the first few.
	Files    int      `json:"files"`
	Added    int      `json:"added"`
	Modified int      `json:"modified"`
	Deleted  int      `json:"deleted"`
	Paths    []string `json:"paths"`
	// Quiet says that no command's end closed it, so that it may hold the user's own edits.
	Quiet  bool `json:"quiet"`
	Undone bool `json:"undone"`
	// Undoes is the entry that an undo was for.
	Undoes int64 `json:"undoes,omitempty"`
}

// Label names the entry in a sentence.
func (e Entry) Label() string {
	const longest = 60
	command := []rune(append(slices.Clip(e.Commands), "changes outside a session")[0])
	if len(command) > longest {
		command = append(command[:longest-1], '…')
	}
	return fmt.Sprintf("entry %d (%s)", e.ID, string(command))
}

// A Choice selects an entry, and some of its changes.
type Choice struct {
	Place
	// ID is 0 for the newest entry of a session that has not been undone.
	ID int64 `json:"id,omitempty"`
	// Paths are absolute, and stand for all beneath them too. None selects every change.
	Paths Strings `json:"paths,omitempty"`
}

// Diff asks for a page of a unified diff.
type Diff struct {
	Choice
	// From is the Next of the page before, whose ID must be given too.
	From []byte `json:"from,omitempty"`
}

// A DiffPage answers Diff.
type DiffPage struct {
	ID int64 `json:"id,omitempty"`
	// Text has its control characters escaped.
	Text string `json:"text"`
	// Next is absent from the last page.
	Next []byte `json:"next,omitempty"`
	// Refused says why there is no such entry or change.
	Refused string   `json:"refused,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// Undo puts back what an entry changed.
type Undo struct {
	Choice
	// Force also overwrites what has changed since.
	Force bool `json:"force,omitempty"`
}

// Undone answers Undo.
type Undone struct {
	// Entry is the one that was chosen. ID is that of the undo's own, if it changed Files.
	Entry *Entry `json:"entry,omitempty"`
	ID    int64  `json:"id,omitempty"`
	Files int    `json:"files"`
	// With Refused, nothing was changed, for the reason in these lines.
	Refused []string `json:"refused,omitempty"`
	// With Confirm, nothing was changed, since the entry is a quiet one and was not named by its
	// ID. The lines say what its undo would do.
	Confirm []string `json:"confirm,omitempty"`
	Notices []string `json:"notices,omitempty"`
}

// Progress describes the checkpoint that is being made, if Busy.
type Progress struct {
	Busy bool `json:"busy"`
	// Found counts the names that have been examined. Of Unsaved files, Saved are done.
	Found   int64 `json:"found"`
	Unsaved int64 `json:"unsaved"`
	Saved   int64 `json:"saved"`
}
