package held

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/printable"
	h "opencode-pty-supervisor/test/harness"
)

const hostConfig = "[remote \"origin\"]\n\turl = a.test:app\n[branch \"main\"]\n\tremote = origin\n\tmerge = refs/heads/main\n"

// Whatever a session makes of git's config, what passes without review runs no program and adds no
// remote. The history stores the held keys as they are.
func FuzzHeldConfig(f *testing.F) {
	f.Add(hostConfig + "[branch \"a\"]\nremote = origin\nmerge = refs/heads/a\ndescription = \"x\\n[core]\\npager = y\"\n[core]\nsparseCheckout = true\nPager = z")
	f.Add("[branch \"a\"]\nremote = b.test:app\nmerge = refs/heads/a\n[branch \"x\\\"]\"]\nrebase = merges")
	gitDir := f.TempDir()
	f.Fuzz(func(t *testing.T, inside string) {
		changes := gitconfig.Compare([]byte(hostConfig), []byte(inside))
		if again := parseKeys(FormatKeys(changes)); !slices.EqualFunc(again, changes, func(a, b gitconfig.Change) bool { return a.Key == b.Key && slices.Equal(a.New, b.New) }) {
			t.Fatalf("%q are stored as %q", changes, again)
		}
		edited, err := gitconfig.Edit([]byte(hostConfig), harmlessKeys(changes, []byte(hostConfig), gitDir))
		if err != nil {
			return
		}
		for _, e := range gitconfig.Parse(edited) {
			section, branch, name := e.Split()
			isTracking := section == "branch" && (name == "remote" && e.Value == "origin" || name == "merge" && e.Value == "refs/heads/"+branch)
			if e.Runs() || !isTracking && !e.In(append([]string{"branch.*.description"}, switches...)) && e != (gitconfig.Entry{Key: "remote.origin.url", Value: "a.test:app"}) {
				t.Fatalf("%q reaches the host", e)
			}
		}
	})
}

// A write in place that stops after any byte is finished. With a journal that was cut short, it never began.
func FuzzJournal(f *testing.F) {
	f.Add([]byte("a long old text\n"), []byte("new\n"), uint16(6), uint16(0))
	f.Add([]byte("old\n"), []byte("a long new text\n"), uint16(9), uint16(0))
	f.Add([]byte("old\n"), []byte("new\n"), uint16(0), uint16(3))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, old, fresh []byte, written, lost uint16) {
		var journal bytes.Buffer
		h.Must(t, gob.NewEncoder(&journal).Encode(journalEntry{Path: dir + "/file", Old: old, New: fresh, Perm: 0o600}))
		padded := slices.Concat(fresh, bytes.Repeat([]byte{'\n'}, max(len(old)-len(fresh), 0)))
		n := min(int(written), len(padded))
		left, want := slices.Concat(padded[:n], old[min(n, len(old)):]), fresh
		if lost > 0 {
			journal.Truncate(max(journal.Len()-int(lost), 0))
			left, want = old, old
		}
		h.Must(t, os.WriteFile(dir+"/file", left, 0o600))
		h.Must(t, os.WriteFile(dir+"/journal", journal.Bytes(), 0o600))
		h.Must(t, (&Store{dir: dir}).finishJournal())
		h.Equal(t, string(Read(dir+"/file"))+string(Read(dir+"/journal")), string(want))
	})
}

// A damaged manifest is refused, or else its changes can be listed without a change on the host.
func FuzzManifest(f *testing.F) {
	for offset := range uint16(8) {
		f.Add(offset*97, []byte{0xff, byte(offset)})
	}
	f.Fuzz(func(t *testing.T, offset uint16, damage []byte) {
		f := newFixture(t)
		h.Must(t, os.WriteFile(f.host+"/file", []byte("host"), 0o644))
		f.sync()
		h.Must(t, os.WriteFile(f.copy+"/file", []byte("held"), 0o644))
		f.sync()
		data, before := Read(f.dir+"/manifest"), fmt.Sprint(f.contents(f.host))
		copy(data[int(offset)%len(data):], damage)
		h.Must(t, os.WriteFile(f.dir+"/manifest", data, 0o600))
		// A path that the damage has changed could be any of this machine's.
		if err := f.load(); err != nil {
			h.Contains(t, err.Error(), "damaged", "remove that directory")
		} else if s := f.Slots[f.host]; len(f.Slots) == 1 && s != nil && s.Path == f.host && !strings.Contains(s.Copy, "/") {
			_ = f.Sync(f.policies)
		}
		h.Equal(t, fmt.Sprint(f.contents(f.host)), before)
	})
}

// A warning is one line of plain text, whatever its file holds.
func FuzzWarning(f *testing.F) {
	shelf := &Shelf{common: f.TempDir()}
	h.Must(f, os.Mkdir(shelf.common+"/warnings", 0o700))
	var seed bytes.Buffer
	h.Must(f, gob.NewEncoder(&seed).Encode(Warning{Root: "/a", Files: map[string]Warned{"\x1b[2J": {Verb: "changed", Excerpt: "a\nb"}, "c": {}}}))
	f.Add(seed.Bytes())
	f.Fuzz(func(t *testing.T, data []byte) {
		h.Must(t, os.WriteFile(shelf.warningFile("/a"), data, 0o600))
		for _, w := range shelf.Warnings() {
			h.Equal(t, w.Root, "/a")
			h.Equal(t, printable.Text(w.Text()), w.Text())
		}
	})
}
