package held

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"hash"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/diff"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/printable"
)

const (
	// maxShown bounds one file's content in a review, and maxShownBinary that of one which is not text.
	maxShown       = 1 << 20
	maxShownBinary = 16 << 10
	// maxReview keeps a review within one reply, however much of it JSON escapes.
	maxReview = 2 << 20
)

// Review describes changes. One for which the reply has no room is listed without a diff or an ID.
func (s *Shelf) Review(sel Selection) ([]api.HeldChange, error) {
	reviewed, room := []api.HeldChange{}, maxReview
	err := s.eachChange(sel, func(c Change) error {
		described := c.summary()
		if described.Diff = "# " + printable.Text(described.Path) + ": there is no room to show this. Review it by its path\n"; room > 0 {
			r := c.report()
			if room -= r.text.Len() + r.scanned; room >= 0 || len(reviewed) == 0 {
				described.Diff, described.ID = r.text.String(), r.id()
			}
		}
		reviewed = append(reviewed, described)
		return nil
	})
	return reviewed, err
}

// MarkSeen records that the user has been shown the changes with those IDs.
func (s *Shelf) MarkSeen(ids []string) error {
	return s.eachStore(func(st *Store) error {
		for _, id := range ids {
			st.Seen[id], st.modified = true, true
		}
		return nil
	})
}

func (c Change) summary() api.HeldChange {
	d := api.HeldChange{Path: c.store.Display(c.Path), Status: api.Modified, Private: c.store.private, Refusal: printable.Text(c.Refusal())}
	switch {
	case c.broken != nil || c.slot.Form == asGitConfig:
	case !c.Old.HasContent():
		d.Status = api.Added
	case !c.New.HasContent():
		d.Status = api.Deleted
	}
	return d
}

func (c Change) report() *report {
	r := &report{Change: c, name: printable.Text(c.store.Display(c.Path)), hash: sha256.New()}
	if c.store.private {
		r.note("from a --private session")
	}
	if c.Refusal() != "" {
		r.note("this cannot be accepted, because " + c.Refusal())
	}
	switch {
	case c.broken != nil:
		r.note("it is at " + c.file())
	case c.slot.Form == asGitConfig:
		r.keys()
	default:
		r.content()
	}
	digest := c.Digest()
	_, _ = r.hash.Write(digest[:])
	return r
}

// A report is the text for one change. Only its own lines begin with "#", and all that
// comes from a session is escaped.
type report struct {
	Change
	name string
	text strings.Builder
	// hash is given what the report is about besides the change itself.
	hash hash.Hash
	// quoted counts the files that the change activates, and scanned is what finding them cost.
	quoted, scanned int
	// partial says that some of the change itself is not shown.
	partial bool
}

// id covers all that is shown, and all content besides.
func (r *report) id() string { return fmt.Sprintf("%x", r.hash.Sum(nil)) }

// hasRoom says once that there is none.
func (r *report) hasRoom() bool {
	if r.text.Len() > maxReview && !r.partial {
		r.partial = true
		fmt.Fprintf(&r.text, "# %s: the rest is NOT SHOWN; it is at %s\n", r.name, printable.Text(r.file()))
	}
	return r.text.Len() <= maxReview
}

func (r *report) note(text string) {
	if r.hasRoom() {
		fmt.Fprintf(&r.text, "# %s: %s\n", r.name, printable.Text(text))
	}
}

func (r *report) line(sign, key string, values []string) {
	for _, value := range values {
		if len(value) > maxShown {
			value, r.partial = "NOT SHOWN, as it is large", true
		}
		if r.hasRoom() {
			fmt.Fprintf(&r.text, "%s%s\n", sign, printable.Text(key+" = "+value))
		}
	}
}

// setAside returns the path of a copy of a version that sessions cannot change.
func (r *report) setAside(v version) string {
	path := r.store.dir + "/shown/" + shownName(v.Entry)
	if err := cmp.Or(makeDirs(r.store.dir, r.store.dir+"/shown"), replace(path, textFile(v.Data))); err != nil {
		return "no place: " + err.Error()
	}
	return path
}

func shownName(e Entry) string { return fmt.Sprintf("%x", e.Sum[:12]) }

func (r *report) keys() {
	fmt.Fprintf(&r.text, "--- %s (host)\n+++ %[1]s (held)\n", r.name)
	for _, key := range r.Keys {
		r.line("-", key.Key, key.Old)
		r.line("+", key.Key, key.New)
	}
	for _, key := range r.Keys {
		for _, value := range key.New {
			r.explainKey(gitconfig.Entry{Key: key.Key, Value: value}, r.Path)
		}
	}
}

func (r *report) content() {
	old, oldErr := r.readHost()
	held, err := r.read()
	if err = cmp.Or(err, oldErr); err != nil || held.Entry != r.New || old.Entry != r.Old {
		r.note("it is changing, or cannot be read; review it again")
		_, _ = r.hash.Write([]byte(randomName()))
		return
	}
	if was, is := old.kindName(), held.kindName(); !held.HasContent() {
		r.note("deleted")
	} else if !old.HasContent() {
		r.note("new, " + is)
	} else if was != is {
		r.note("was " + was + ", and is now " + is)
	}
	switch {
	case old.Sum == held.Sum:
	case !isShowable(held.Data):
		r.note(fmt.Sprintf("NOT SHOWN, as it is large or binary: %d bytes, at %s", len(held.Data), r.setAside(held)))
		r.partial = true
	case !isShowable(old.Data):
		r.note("the host's version is large or binary, and not shown")
		old.Data = nil
		fallthrough
	default:
		_, unified, _ := strings.Cut(string(diff.Diff(r.name+" (host)", escaped(old), r.name+" (held)", escaped(held))), "\n")
		r.text.WriteString(unified)
	}
	r.explainContent(old, held)
}

func (v version) kindName() string {
	switch {
	case v.Kind == Link:
		return "a symlink"
	case v.Exec:
		return "an executable file"
	}
	return "a file"
}

func isShowable(data []byte) bool {
	return len(data) <= maxShownBinary || len(data) <= maxShown && utf8.Valid(data)
}

// escaped keeps the line breaks and tabs of a version.
func escaped(v version) []byte {
	if v.Kind == Link {
		return []byte(printable.Text(string(v.Data)) + "\n")
	}
	return []byte(printable.Lines(string(v.Data)))
}
