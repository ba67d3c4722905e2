package keeper

import (
	"bytes"
	"cmp"
	"path/filepath"
	"strings"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitconfig"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/held"
)

// maxExcerpted bounds the part of a file in which new lines are looked for.
const maxExcerpted = 64 << 10

// findings returns the files of a record that are worth a warning, by their displayed names.
func (k *Keeper) findings(r, old *record, since int64, p *policy.Policy) map[string]held.Warned {
	found := map[string]held.Warned{}
	// A path can be new to the policy and old on disk, as when a config comes to name it.
	isOld := func(name string) bool { return old == nil && !changedSince(r.Path+name, r.Tree, since) }
	if r.unreadable && (old == nil || !old.unreadable) && !isOld("") {
		found[k.shelf.Display(r.Name)] = held.Warned{Verb: "was made unreadable or too large"}
	}
	was := cmp.Or(old, &record{})
	for name, n := range r.tree {
		before := was.tree[name].Entry
		if before.Kind == held.Absent && r.Role != policy.GitLink {
			before = k.ledger.vanished[r.Path+name].was
		}
		isSame := n.Entry == before && (r.Role != policy.GitLink || r.Inert == was.Inert)
		if isSame || n.Kind == held.Dir || name == "/"+policy.WorkTreesDir && n.Kind == held.OmittedDir || r.Inert || isOld(name) || k.isAsInProject(r, name, p) {
			continue
		}
		warned := held.Warned{Name: name, Was: before, Verb: "was changed"}
		// A new config is seldom worth a warning from its first moment.
		if before.Kind == held.Absent || r.Role == policy.GitConfig && r.created >= since {
			warned.Verb = "was created"
		}
		if warned.Excerpt = excerpt(r, name, was.text); warned.Excerpt != "" || r.Role != policy.GitConfig && r.Role != policy.GitInclude {
			found[k.shelf.Display(r.Name+name)], k.ledger.warned[r.Path+name] = warned, true
		}
	}
	return found
}

// changedSince also looks at the directories above, since renaming one changes no file in it.
func changedSince(path, tree string, since int64) bool {
	for ; len(path) > len(tree); path = filepath.Dir(path) {
		if changeTime(path) >= since {
			return true
		}
	}
	return false
}

// isAsInProject reports whether a file of another work tree is the project's own, checked out again.
func (k *Keeper) isAsInProject(r *record, name string, p *policy.Policy) bool {
	workTree := p.WorkTreeOf(r.Path)
	if workTree == "" || workTree == k.project {
		return false
	}
	twin := k.ledger.records[k.project+r.Path[len(workTree):]]
	return twin != nil && r.Role != policy.GitLink && twin.tree[name].Entry == r.tree[name].Entry
}

// excerpt shows what is new in a file. In git's config, only what runs a program counts.
func excerpt(r *record, name string, oldText []byte) string {
	const longest = 160
	text, added := r.text, []string(nil)
	if name != "" {
		text = held.Read(r.Path + name)
	}
	switch {
	case r.tree[name].Kind == held.Link:
		added = []string{"a link to " + string(text)}
	case r.Role == policy.GitConfig || r.Role == policy.GitInclude:
		known := map[gitconfig.Entry]bool{}
		for _, e := range gitconfig.Parse(oldText) {
			known[e] = true
		}
		for _, e := range gitconfig.Parse(text) {
			if !known[e] && e.Runs() {
				added = append(added, e.Key+" = "+e.Value)
			}
		}
		if len(added) == 0 && !gitconfig.IsValid(text) && !bytes.Equal(text, oldText) {
			added = []string{"something that opty cannot parse"}
		}
	default:
		for line := range bytes.Lines(text[:min(len(text), maxExcerpted)]) {
			if line = bytes.TrimSpace(line); len(line) > 0 && len(added) < longest && !bytes.Contains(oldText[:min(len(oldText), maxExcerpted)], line) {
				added = append(added, string(line))
			}
		}
	}
	if len(added) == 0 {
		return ""
	}
	return "`" + printable.Clip(printable.Text(strings.Join(added, " | ")), longest) + "`"
}
