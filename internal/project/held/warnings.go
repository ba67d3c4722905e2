package held

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"fmt"
	"maps"
	"os"
	"slices"

	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project"
)

// A Warning is about a change on the host that could not be held, and that a session may
// have made. It is kept until the user has seen it. Its fields are part of the stored format.
type Warning struct {
	// Root is the protected path, and Reason why it matters.
	Root, Reason string
	// Files are those that changed, by their displayed names.
	Files map[string]Warned
}

// Warned is one file of a warning.
type Warned struct {
	// Name is the one in the root's tree.
	Name string
	// Was is the file before the first change. If that returns, there is no cause to warn.
	Was Entry
	// Verb says what happened, and Excerpt shows what is new.
	Verb, Excerpt string
}

// Text is the warning as one line.
func (w Warning) Text() string {
	names := slices.Sorted(maps.Keys(w.Files))
	first := w.Files[names[0]]
	subject, place := Names(names[:1])+" "+first.Verb, "it"
	if len(names) > 1 {
		subject, place = subject+" (like "+Names(names[1:])+")", Names(names[:1])
	}
	if first.Excerpt != "" {
		first.Excerpt = " New in " + place + ": " + first.Excerpt + "."
	}
	return printable.Text(fmt.Sprintf("WARNING: %s while a session ran, and %s.%s Check it before you use that outside the sandbox", subject, w.Reason, first.Excerpt))
}

func (s *Shelf) warningFile(root string) string { return s.common + "/warnings/" + project.Hash(root) }

// Warnings returns those that the user has not seen, sorted by root.
func (s *Shelf) Warnings() (warnings []Warning) {
	entries, _ := os.ReadDir(s.common + "/warnings")
	for _, entry := range entries {
		if w := readWarning(s.common + "/warnings/" + entry.Name()); len(w.Files) > 0 && entry.Name() == project.Hash(w.Root) {
			warnings = append(warnings, w)
		}
	}
	slices.SortFunc(warnings, func(a, b Warning) int { return cmp.Compare(a.Root, b.Root) })
	return warnings
}

// WarningAbout returns the pending warning about a root, which has no files if there is none.
func (s *Shelf) WarningAbout(root string) Warning { return readWarning(s.warningFile(root)) }

func readWarning(path string) (w Warning) {
	if data, err := os.ReadFile(path); err != nil || gob.NewDecoder(bytes.NewReader(data)).Decode(&w) != nil {
		return Warning{}
	}
	return w
}

// Warn keeps a warning in place of any about the same root. One without files only removes that.
func (s *Shelf) Warn(w Warning) error {
	if len(w.Files) == 0 {
		return remove(s.warningFile(w.Root))
	}
	var data bytes.Buffer
	if err := cmp.Or(s.ensure(), gob.NewEncoder(&data).Encode(w)); err != nil {
		return err
	}
	return replace(s.warningFile(w.Root), textFile(data.Bytes()))
}

// Dismiss forgets the warnings with those texts.
func (s *Shelf) Dismiss(texts []string) {
	for _, w := range s.Warnings() {
		if slices.Contains(texts, w.Text()) {
			_ = os.Remove(s.warningFile(w.Root))
		}
	}
}

// IsPending reports whether a warning with that text has yet to be seen.
func (s *Shelf) IsPending(text string) bool {
	return slices.ContainsFunc(s.Warnings(), func(w Warning) bool { return w.Text() == text })
}
