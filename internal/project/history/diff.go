package history

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/policy/config"
	"opencode-pty-supervisor/internal/printable"
)

// A page ends after pageSize, and a file is shown up to maxShown. Together they keep a page within
// one reply, however much of it is escaped.
const pageSize, maxShown = 1 << 20, 1 << 20

// Diff returns a page of an entry's changes. Those in git directories come last.
func (s *Store) Diff(request api.Diff) (page api.DiffPage, err error) {
	if !s.Has(s.project) {
		return api.DiffPage{Refused: noEntries}, nil
	}
	err = s.use(func(x *index) error {
		e, refusal := x.choose(request.Choice)
		if page.ID, page.Refused = e.ID, refusal; refusal != "" {
			return nil
		}
		d := differ{index: x, id: e.ID, selection: s.selectionOf(request.Paths)}
		defer func() { page.Text = d.text.String() }()
		// The cursor is the pass, and the name at which that goes on.
		from := cmp.Or(string(request.From), "0")
		for pass, name := from[0], from[1:]; pass <= '1'; pass, name = pass+1, "" {
			next, err := d.writeFrom(name, pass == '1')
			if err != nil || next != "" {
				page.Next = append([]byte{pass}, next...)
				return err
			}
		}
		return nil
	})
	return page, err
}

// A differ writes one page. Only opty's own lines begin with "#", and all else is escaped.
type differ struct {
	*index
	id int64
	selection
	text strings.Builder
}

// writeFrom returns the name at which it stopped, or "" at the end.
func (d *differ) writeFrom(from string, ofGit bool) (next string, err error) {
	objects := map[string]int{}
	for name, data := range d.each(changesBucket, idKey(d.id), from) {
		if isGits := d.isInGit(name) && !isHeld(name); isGits != ofGit || !d.has(name) {
			continue
		}
		if d.text.Len() >= pageSize {
			next = name
			break
		}
		if c := readChange(name, data); d.isGitObject(name) {
			objects[statusOf(c)]++
		} else if err := d.write(c); err != nil {
			return "", err
		}
	}
	for _, status := range []string{api.Added, api.Modified, api.Deleted} {
		if objects[status] > 0 {
			fmt.Fprintf(&d.text, "# git's objects: %s %s\n", printable.Count(objects[status], "file"), status)
		}
	}
	return next, nil
}

func (d *differ) note(name, text string) {
	fmt.Fprintf(&d.text, "# %s: %s\n", printable.Text(d.display(name)), text)
}

func (d *differ) write(c *change) error {
	before, after := c.before, c.after
	if isHeld(c.name) {
		d.note(hostName(c.name), "the version that is held for review")
		before, after = d.asSessionsSaw(c, before, d.id), d.asSessionsSaw(c, after, d.id+1)
	}
	if before.isDir() || after.isDir() {
		d.writeDir(c)
	}
	if before.isDir() {
		before = node{}
	}
	if after.isDir() {
		after = node{}
	}
	if before.kind() != after.kind() && before.exists() && after.exists() { // as git shows that
		return cmp.Or(d.writeFile(c.name, before, node{}), d.writeFile(c.name, node{}, after))
	}
	if before.same(after) {
		return nil
	}
	return d.writeFile(c.name, before, after)
}

// asSessionsSaw puts the host's node in the place of a held version that did not exist.
func (d *differ) asSessionsSaw(c *change, n node, id int64) node {
	switch {
	case n.has(deletion):
		return node{}
	case n.exists() || c.before.has(gitKeys) || c.after.has(gitKeys):
		return n
	}
	return d.nodeBefore(id, hostName(c.name))
}

// writeDir says nothing of a directory whose files speak for it.
func (d *differ) writeDir(c *change) {
	dir, what := c.before, "directory deleted"
	if c.after.isDir() {
		dir, what = c.after, "directory added"
	}
	switch {
	case c.before.isDir() && c.after.isDir():
		d.note(c.name, fmt.Sprintf("directory's mode changed from %o to %o", c.before.perm(), c.after.perm()))
	case dir.left != saved:
		d.note(c.name, what+"; its content is left out, as "+reasonTexts[dir.left])
	case !d.isInGit(c.name):
		for range d.each(changesBucket, append(idKey(d.id), c.name+"/"...), "") {
			return
		}
		d.note(c.name, "empty "+what)
	}
}

func (d *differ) writeFile(name string, before, after node) error {
	var old, now []byte
	excuse := ""
	switch why := cmp.Or(before.left, after.left); {
	case why != saved:
		excuse = "left out, as " + reasonTexts[why]
	case before.content == after.content:
	case max(before.size, after.size) > maxShown:
		excuse = "too large to show"
	default:
		var oldErr, err error
		old, oldErr = d.packs.read(before)
		if now, err = d.packs.read(after); cmp.Or(oldErr, err) != nil {
			return cmp.Or(oldErr, err)
		}
		if bytes.IndexByte(old, 0) >= 0 || bytes.IndexByte(now, 0) >= 0 {
			excuse = "binary"
		}
	}
	if excuse != "" {
		d.note(name, fmt.Sprintf("%s, %s; %s before and %s after", statusOf(&change{name, before, after}), excuse, config.FormatSize(before.size), config.FormatSize(after.size)))
		return nil
	}
	text := unified(strings.TrimPrefix(printable.Text(d.display(hostName(name))), "/"), before, after, old, now)
	if d.isInGit(hostName(name)) { // git applies no patch to its own files
		text = "# " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n# ") + "\n"
	}
	d.text.WriteString(text)
	return nil
}

func unified(name string, before, after node, old, now []byte) string {
	header := fmt.Sprintf("diff --git a/%s b/%[1]s\n", name)
	if strings.Contains(name, " ") { // patch would take the rest of the name for a date
		name += "\t"
	}
	from, to := "a/"+name, "b/"+name
	switch {
	case !before.exists():
		from, header = "/dev/null", header+fmt.Sprintf("new file mode %o\n", gitMode(after))
	case !after.exists():
		to, header = "/dev/null", header+fmt.Sprintf("deleted file mode %o\n", gitMode(before))
	case before.mode != after.mode:
		header += fmt.Sprintf("old mode %o\nnew mode %o\n", before.mode, after.mode)
	}
	_, hunks, _ := bytes.Cut(diff.Diff(from, old, to, now), []byte("\n"))
	return header + printable.Lines(string(hunks))
}

func gitMode(n node) uint32 {
	if n.isLink() {
		return n.kind()
	}
	return n.mode
}
