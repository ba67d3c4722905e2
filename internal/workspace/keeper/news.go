package keeper

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/held"
)

// maxWarningBytes leaves room for other notices in an exit record. Warnings beyond it wait for the next.
const maxWarningBytes = 2400

type digest [sha256.Size]byte

// news are what the last refresh found for the user. They never change.
type news struct {
	warnings []string
	// paths have held changes, which digest sums up.
	paths  []string
	digest digest
	// deleted are those for which a symlink stands.
	deleted map[string]bool
	// excluded are those that git ignores, because a placeholder has their name on the host.
	excluded map[string]bool
}

func (k *Keeper) announce() {
	n, hash := &news{warnings: firstWarnings(k.shelf), deleted: map[string]bool{}, excluded: map[string]bool{}}, sha256.New()
	for _, c := range k.store.Changes() {
		sum := c.Digest()
		_, _ = hash.Write(sum[:])
		n.paths, n.deleted[c.Path] = append(n.paths, c.Path), k.store.IsFile(c.Path) && k.store.IsDeleted(c.Path)
		n.excluded[c.Path] = c.IsOverPlaceholder()
	}
	slices.Sort(n.paths)
	n.paths, n.digest = slices.Compact(n.paths), digest(hash.Sum(nil))
	if old := k.news.Swap(n); old.digest != n.digest && len(old.paths)+len(n.paths) > 0 {
		k.HeldChanged()
	}
}

// firstWarnings returns as many of those that the user has not seen as an exit record has room for.
func firstWarnings(shelf *held.Shelf) (texts []string) {
	size := 0
	for _, w := range shelf.Warnings() {
		if size += len(w.Text()); size > maxWarningBytes && len(texts) > 0 {
			break
		}
		texts = append(texts, w.Text())
	}
	return texts
}

// heldNotice is the one line that tells of held changes.
func (k *Keeper) heldNotice(n *news, p *policy.Policy) string {
	names, paths := make([]string, len(n.paths)), map[string]bool{}
	for i, path := range n.paths {
		names[i], paths[path] = p.Display(path), true
	}
	notice := "held for review: " + held.Names(names) + ". The host's version is unchanged; see " + reviewCommand("", k.profile) + ", outside the sandbox"
	var tracked, deleted, ignored []string
	isTracked := p.Tracked(paths)
	for _, path := range n.paths {
		if _, is := isTracked[path]; !is && n.excluded[path] && p.GitDir != "" {
			ignored = append(ignored, p.Display(path))
		}
	}
	if len(ignored) > 0 {
		notice += ". Until then, git ignores " + held.Names(ignored) + ", unless you use `git add -f`"
	}
	for _, path := range slices.Sorted(maps.Keys(isTracked)) {
		if tracked = append(tracked, p.Display(path)); n.deleted[path] {
			deleted = append(deleted, p.Display(path))
		}
	}
	if len(tracked) > 0 {
		notice += ". Until then, git outside sees " + held.Names(tracked) + " as modified"
	}
	if len(deleted) > 0 {
		notice += ". Inside, a dangling symlink stands for the deleted " + held.Names(deleted) + ": stage the deletion with `git rm`, or `git diff`, `git apply` and `git add -p` will see that link"
	}
	return notice
}

func reviewCommand(project, profile string) string {
	argv := []string{"opty", "review"}
	if project != "" {
		argv = append(argv, "--project", project)
	}
	if profile != "" {
		argv = append(argv, "--profile", profile)
	}
	return "`" + printable.Command(argv) + "`"
}

// heldElsewhere tells, once, of the changes to this project's paths that its sessions do not see.
func (k *Keeper) heldElsewhere(p *policy.Policy) (notices []string) {
	for _, e := range k.store.Elsewhere() {
		if k.said[fmt.Sprint(e)] {
			continue
		}
		if e = k.store.Recheck(e); len(e.Paths) == 0 {
			continue
		}
		k.said[fmt.Sprint(e)] = true
		for i, path := range e.Paths {
			e.Paths[i] = p.Display(path)
		}
		if e.Project == k.project {
			e.Project = ""
		}
		notices = append(notices, "other sessions hold changes to "+held.Names(e.Paths)+". This one sees the host's version, so a commit of that would revert them; see "+reviewCommand(e.Project, e.Profile))
	}
	return notices
}

// withdrawWarnings drops those about files that are gone, are as they were, or have turned
// out harmless now that they are complete.
func (k *Keeper) withdrawWarnings(p *policy.Policy) {
	for _, w := range k.shelf.Warnings() {
		r, files := k.ledger.records[w.Root], len(w.Files)
		maps.DeleteFunc(w.Files, func(_ string, f held.Warned) bool {
			if k.Held.IsPlaceholder(w.Root) { // it was seen before it had its content
				return true
			}
			if r == nil || r.unreadable {
				return isAbsent(w.Root + f.Name)
			}
			return r.tree[f.Name].Entry == f.Was && r.Role != policy.GitLink || r.tree[f.Name].Kind == held.Absent || r.Inert || k.isAsInProject(r, f.Name, p)
		})
		if len(w.Files) < files {
			k.keep(w)
		}
	}
}

func isAbsent(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}

// warn adds files to the pending warning about a record.
func (k *Keeper) warn(r *record, files map[string]held.Warned) {
	if len(files) == 0 {
		return
	}
	for name, earlier := range k.shelf.WarningAbout(r.Path).Files {
		later, changedAgain := files[name]
		if !changedAgain {
			later = earlier
		}
		later.Was, later.Verb = earlier.Was, earlier.Verb
		files[name] = later
	}
	k.raise(held.Warning{Root: r.Path, Reason: r.Reason, Files: files})
	if r.Role != policy.Settings {
		return
	}
	if err := k.Held.Doubt(r.Path); err != nil {
		k.Log.Error("a doubt could not be kept", "project", printable.Text(k.project), "reason", err)
	}
}

func (k *Keeper) warnUnresolved(cause error) {
	if reason := "opty cannot tell what to protect in it: " + cause.Error(); !k.said[reason] && !isAbsent(k.project) {
		k.said[reason] = true
		k.raise(held.Warning{Root: k.project, Reason: printable.Clip(reason, 400), Files: map[string]held.Warned{"the project": {Verb: "may have been changed"}}})
	}
}

func (k *Keeper) raise(w held.Warning) {
	if k.keep(w); len(w.Files) > 0 {
		k.Log.Warn("notice", "project", printable.Text(k.project), "text", w.Text())
	}
}

func (k *Keeper) keep(w held.Warning) {
	if err := k.shelf.Warn(w); err != nil {
		k.Log.Error("a warning could not be kept", "project", printable.Text(k.project), "reason", err)
	}
}
