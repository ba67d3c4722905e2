package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/sandbox"
)

// maxListed bounds the files that a refusal or a question names, one to a line.
const maxListed = 40

// An undo is a plan that is being carried out.
type undo struct {
	*plan
	Request
	// versions become held. Rewritten has the content for steps that restore only a part.
	versions  []held.Version
	rewritten map[string][]byte
	// guarded has the paths on which sessions have a mount.
	guarded map[string]bool

	// These names are for the user: what came back as held, what came back although a session
	// may have written it, and what was renamed.
	heldBack, watched, aside []string
	// unseen had changed in a directory that was unreadable.
	unseen []string
}

// Undo puts back what an entry changed. The latest checkpoint must be a full one, just made.
// The request is for the checkpoint that follows.
func (s *Store) Undo(ctx context.Context, params api.Undo, request Request) (outcome api.Undone, err error) {
	if !s.Has(s.project) {
		return api.Undone{Refused: []string{"there is nothing to undo: " + noEntries}}, nil
	}
	err = s.use(func(x *index) error {
		target, refusal := x.choose(params.Choice)
		if refusal != "" {
			outcome.Refused = []string{"there is nothing to undo: " + refusal}
			return nil
		}
		u := &undo{plan: x.plan(target, s.selectionOf(params.Paths)), Request: request, rewritten: map[string][]byte{}, guarded: map[string]bool{}}
		switch outcome.Entry = new(target.describe()); {
		case len(u.conflicts) > 0 && !params.Force:
			outcome.Refused = u.describeConflicts()
		case len(u.steps)+len(u.movedNames()) == 0 && target.Undone:
			outcome.Refused = []string{"there is nothing to undo: " + target.label() + " has been undone"}
		case len(u.steps)+len(u.movedNames()) > 0 && target.Quiet && params.ID == 0:
			outcome.Confirm = u.describeSteps()
		default:
			return u.carryOut(ctx, &outcome)
		}
		return nil
	})
	return outcome, err
}

func (u *undo) carryOut(ctx context.Context, outcome *api.Undone) error {
	if outcome.Files = len(files(slices.Collect(maps.Values(u.steps)))) + len(u.movedNames())/2; outcome.Files == 0 {
		if outcome.Notices = u.notices(0); !u.partial {
			u.setUndone(u.target, true)
		}
		if len(outcome.Notices) > 0 {
			outcome.Refused = []string{"nothing of " + u.target.label() + " can be undone"}
		}
		return nil
	}
	if err := cmp.Or(u.check(), u.prepareHeld()); err != nil {
		return fmt.Errorf("nothing was undone, because %w", err)
	}
	u.Undoing = u.target.ID
	if err := u.commit(); err != nil {
		return err
	}

	var locked selection
	for name, step := range u.steps {
		if step.before.isDir() && step.before.left == unreadable {
			locked = append(locked, name)
		}
	}
	failure := u.apply()
	made := entry{Kind: api.ByUndo, Target: u.target.ID, Whole: !u.partial, Interrupted: failure != nil}
	if failure == nil && made.Whole {
		u.setUndone(u.target, true)
	}
	// Only the steps are looked at, so that the entry does not take in what sessions do meanwhile.
	u.Undoing, u.Held, u.Dirty = 0, true, map[string]bool{}
	for _, name := range slices.Concat(slices.Collect(maps.Keys(u.steps)), u.aside, u.movedNames()) {
		u.Dirty[u.pathOf(hostName(name))] = true
	}
	result, err := u.checkpoint(context.WithoutCancel(ctx), u.Request, &made)
	if failure != nil {
		return fmt.Errorf("%w. The undo is half done; to finish it, run `opty undo %d` again", failure, u.target.ID)
	}
	if made, found := u.entry(result.ID); found && err == nil {
		u.findUnseen(made, locked)
	}
	outcome.ID, outcome.Notices = result.ID, u.notices(result.ID)
	return err
}

// findUnseen looks for changes that have only come to light now that directories can be read again.
func (u *undo) findUnseen(made entry, locked selection) {
	for _, c := range u.changesOf(made) {
		if len(locked) > 0 && u.steps[c.name] == nil && locked.has(c.name) {
			u.unseen = append(u.unseen, c.name)
		}
	}
}

// prepareHeld reads the held versions that come back.
func (u *undo) prepareHeld() error {
	for _, name := range slices.Sorted(maps.Keys(u.steps)) {
		if step := u.steps[name]; isHeld(name) && step.after.exists() {
			v, err := u.versionOf(name, step.after)
			if err != nil {
				return err
			}
			v.Slot, _ = u.protection(hostName(name))
			u.versions = append(u.versions, v)
		}
	}
	if u.Policy != nil {
		for _, g := range u.Policy.Guards() {
			u.guarded[g.Path] = u.guarded[g.Path] || g.Kind != sandbox.GuardPin
		}
	}
	return u.holdPlanted()
}

// apply drops the held versions first, or the host's changes would displace them.
func (u *undo) apply() (err error) {
	dropped := map[string][]string{}
	for name, step := range u.steps {
		if isHeld(name) && step.before.exists() {
			dropped[profileOf(name)] = append(dropped[profileOf(name)], u.pathOf(hostName(name)))
		}
	}
	for profile, paths := range dropped {
		err = errors.Join(err, u.Shelf(u.project, profile).Drop(paths))
	}
	if err == nil {
		err = u.restore()
	}
	if err != nil {
		return err
	}
	return u.PutVersions(u.project, u.versions)
}

// setUndone also settles the entries that an undo was for.
func (x *index) setUndone(e entry, undone bool) {
	e.Undone = undone
	x.putEntry(e)
	if target, found := x.entry(e.Target); found && e.Whole {
		x.setUndone(target, !undone)
	}
}

func (u *undo) describeConflicts() []string {
	slices.Sort(u.conflicts)
	u.conflicts = slices.Compact(u.conflicts)
	lines := []string{"nothing was undone, because of what has changed since " + u.target.label() + ":"}
	for _, name := range u.conflicts[:min(len(u.conflicts), maxListed)] {
		line := "- " + printable.Text(u.display(name))
		if by := u.later[name].by; by != nil {
			line += ", by " + by.label()
		}
		lines = append(lines, line)
	}
	if len(u.conflicts) > maxListed {
		lines = append(lines, fmt.Sprintf("- and %d more", len(u.conflicts)-maxListed))
	}
	return append(lines, "undo the later entry first, name other paths after --, or add --force. What --force overwrites can be brought back")
}

func (u *undo) describeSteps() (lines []string) {
	verbs := map[string]string{api.Added: "bring back ", api.Modified: "revert ", api.Deleted: "remove "}
	steps := files(slices.Collect(maps.Values(u.steps)))
	slices.SortFunc(steps, func(a, b *change) int { // the work tree first
		aGit, _ := u.inGit(a.name)
		bGit, _ := u.inGit(b.name)
		return cmp.Or(cmp.Compare(aGit, bGit), cmp.Compare(a.name, b.name))
	})
	for _, step := range steps[:min(len(steps), maxListed)] {
		lines = append(lines, verbs[statusOf(step)]+printable.Text(u.display(step.name)))
	}
	if moved := u.movedNames(); len(moved) > 0 {
		lines = append(lines, "move back "+u.list(moved))
	}
	if len(steps) > maxListed {
		lines = append(lines, fmt.Sprintf("and %d more", len(steps)-maxListed))
	}
	return lines
}

// notices say where the result is not the earlier state. The ID is the undo's own.
func (u *undo) notices(id int64) (notices []string) {
	say := func(format string, names []string) {
		if len(names) > 0 {
			notices = append(notices, fmt.Sprintf(format, u.list(names)))
		}
	}
	for why, text := range reasonTexts {
		say("could not bring back %s: left out of the history, as "+text, u.lost[reason(why)])
	}
	say("did not remove %s, which came from a place that the history does not cover", u.strays)
	say("did not undo %s, which git has packed since; reset or delete that with git", u.packed)
	say("did not remove %s, which the history does not cover", u.kept)
	say("what changed in an unreadable directory could not be seen until now: %s. To put that back too, run `opty undo "+strconv.FormatInt(id, 10)+" -- PATH...`", u.unseen)
	say("what was in the way and could not be saved is now at %s", u.aside)
	say("held for review, since a session may have written it: %s. See `opty review`", u.heldBack)
	say("brought back %s, which a session may have written, and programs on the host load. Check it before you use that outside the sandbox", u.watched)
	return notices
}
