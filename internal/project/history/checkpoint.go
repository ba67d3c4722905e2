package history

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/pathname"
	"opencode-pty-supervisor/internal/policy"
)

// ErrBusy is the error of a checkpoint that was to be made only of a quiet tree.
var ErrBusy = errors.New("the project is still changing")

// A Request asks for a checkpoint.
type Request struct {
	// Policy says what is saved, and Space is the budget. Without one, that stays as it was.
	Policy *policy.Policy
	Space  int64
	// Dirty has the paths that may have changed, each with all beneath it, and true if it was
	// written. Full stands for the whole project, and Held for the held versions.
	Dirty      map[string]bool
	Full, Held bool
	// Watch is given each directory before it is listed, and each file that has several links.
	Watch func(path string, device uint64, isDir bool)
	// Since is as in an entry.
	Since int64
	// Calm is how long ago the latest change must be.
	Calm time.Duration

	// Kind is the entry's, where that does not follow from the runs.
	Kind string
	// Runs are the commands since the last checkpoint.
	Runs []Run
	// Quiet says that the end of none of them is the cause.
	Quiet bool
	// CanWrite reports whether a session could have written a path of the host's.
	CanWrite func(path string) bool

	Progress *Progress
}

// Progress is shared with those who wait for a checkpoint.
type Progress struct {
	// Found counts the names that have been examined. Of Unsaved files, Saved are done.
	Found, Unsaved, Saved atomic.Int64
	// overtaken is when a command stopped waiting, as a file's ctime.
	overtaken atomic.Int64
}

func (p *Progress) found() { p.Found.Add(1) }
func (p *Progress) saved() { p.Saved.Add(1) }

// Overtake says that a command starts now. What changes from then on is not as it was before that.
func (p *Progress) Overtake() { p.overtaken.CompareAndSwap(0, policy.FileTime()) }

// IsOvertaken reports whether Overtake has been called.
func (p *Progress) IsOvertaken() bool { return p.overtaken.Load() != 0 }

// A Result says what a checkpoint found.
type Result struct {
	// ID is the new entry's, or 0. Destroyed says so if that has destroyed a lot.
	ID        int64
	Destroyed string
	// LeftOut says so if files have newly failed to fit.
	LeftOut string
	// Unsettled says that the next checkpoint may find a change that makes no event.
	Unsettled bool
}

// A checkpoint is one that is being made.
type checkpoint struct {
	*index
	Request
	ctx context.Context
	// entry is what its changes will be recorded as.
	entry entry
	// running has the commands of all supervisors.
	running []Run
	// adopting has the roots that are new to the history.
	adopting map[string]bool
	// retrying says that the files which did not fit are tried again.
	retrying bool
}

func (c *checkpoint) isOvertaken() bool { return c.Progress.IsOvertaken() }

func (c *checkpoint) cameTooLate(changed int64) bool {
	return c.isOvertaken() && changed >= c.Progress.overtaken.Load()
}

// Checkpoint saves what has changed, and makes an entry of that. Once ctx ends, it leaves out
// what it has not reached.
func (s *Store) Checkpoint(ctx context.Context, request Request) (result Result, err error) {
	err = s.use(func(x *index) (err error) {
		result, err = x.checkpoint(ctx, request, nil)
		return err
	})
	return result, err
}

// checkpoint is given the entry to make if that is an undo's.
func (x *index) checkpoint(ctx context.Context, request Request, undo *entry) (result Result, err error) {
	c := &checkpoint{index: x, Request: request, ctx: ctx, adopting: map[string]bool{}}
	forgotten := c.takeSettings()
	others := x.readMarkers()
	c.attribute(others, undo)
	findings, err := c.find(forgotten)
	if err != nil {
		return result, err
	}
	if c.isBusy(findings) {
		return result, ErrBusy
	}
	if err := c.saveWithinBudget(findings); err != nil {
		return result, err
	}
	result = c.record(findings)
	if result.ID != 0 || time.Since(x.Saved) > time.Hour { // so that finding nothing writes nothing
		x.Saved = c.entry.Time
	}
	if x.Writer, x.Undoing = x.id, 0; ctx.Err() != nil {
		x.Writer = "interrupted"
	}
	if err := x.commit(); err != nil {
		return Result{}, err
	}
	others.forgetDead()
	result.Unsettled = x.recheckHeld || x.hasNoted(late) || x.hasNoted(overBudget)
	return result, x.collectIfDue(c.running, time.Now())
}

// takeSettings returns the name of a git directory that is no longer the project's, or "".
func (c *checkpoint) takeSettings() (forgotten string) {
	c.adopting["."] = c.Writer == ""
	// Another supervisor may have come to cover directories that this one does not watch.
	c.Full = c.Full || c.Writer != c.id || c.Undoing != 0
	c.retrying = time.Now().After(c.retryAt)
	if budget := cmp.Or(c.Space, c.Budget, policy.DefaultHistory); budget != c.Budget {
		c.Budget, c.Irreducible, c.retrying = budget, 0, true
	}
	p := c.Policy
	if p == nil {
		return ""
	}
	if ignore := []byte(p.Ignore.Content); !bytes.Equal(ignore, c.Ignore) {
		c.Ignore, c.Full = ignore, true
	}
	gitDir := p.GitDir
	if pathname.Within(gitDir, c.project) {
		gitDir = ""
	}
	// A worktree whose .git has been deleted keeps its git directory, for the undo of that.
	if p.GitDir != "" && gitDir != string(c.GitDir) {
		forgotten, c.GitDir, c.adopting[gitDir], c.Full = string(c.GitDir), []byte(gitDir), true, true
	}
	return forgotten
}

// attribute decides who may have made the changes.
func (c *checkpoint) attribute(others markers, undo *entry) {
	id := c.LastID + 1
	for _, run := range slices.Concat(c.Runs, others.runs) {
		c.running = append(c.running, Run{run.Command, cmp.Or(run.First, id)})
	}
	if others.unknown {
		c.CanWrite = func(string) bool { return true }
	}
	switch {
	case undo != nil:
		c.entry = *undo
	case c.Undoing != 0:
		c.entry = entry{Kind: api.ByUndo, Target: c.Undoing, Interrupted: true}
	case c.Kind != "":
		c.entry = entry{Kind: c.Kind}
	case len(c.running) > 0:
		c.entry = entry{Kind: api.BySession, Runs: c.running[:min(len(c.running), MaxRuns)], Quiet: c.Quiet || len(c.Runs) == 0}
	default:
		c.entry = entry{Kind: api.Outside}
	}
	c.entry.ID, c.entry.Time, c.entry.Since = id, time.Now(), c.Since
}

// find compares the project with the index.
func (c *checkpoint) find(forgotten string) ([]*finding, error) {
	s := c.newScan()
	if !c.Full {
		s.look(c.suspects())
		// Only one name of a file gets an event. The others of a new link could be anywhere.
		if c.Full = slices.ContainsFunc(s.findings, func(f *finding) bool { return f.after.has(linked) && !f.before.has(linked) }); c.Full {
			s = c.newScan()
		} else if slices.ContainsFunc(s.findings, func(f *finding) bool { return f.before.has(linked) }) {
			s = c.newScan()
			s.look(append(c.suspects(), c.noted(linkedClass)...))
		}
	}
	if c.Full {
		s.look(c.roots())
	}
	if forgotten != "" {
		s.remove(forgotten, c.node(forgotten), true)
	}
	if s.err != nil || !c.Full && !c.Held && !c.recheckHeld {
		return s.findings, s.err
	}
	versions, err := c.findHeld()
	c.recheckHeld = len(versions) > 0
	return append(s.findings, versions...), err
}

// suspects returns the dirty names, and those that can change without an event.
func (c *checkpoint) suspects() []string {
	names := c.noted(late)
	if c.retrying {
		names = append(names, c.noted(overBudget)...)
	}
	newRules := false
	for path := range maps.Keys(c.Dirty) {
		if name := c.nameOf(path); c.covers(name) {
			names, newRules = append(names, name), newRules || slices.Contains(ruleFiles, filepath.Base(path))
		}
	}
	if newRules {
		names = slices.Concat(names, c.noted(ignored), c.noted(partialClass))
	}
	return slices.DeleteFunc(names, isHeld)
}

// isBusy finds a change that made no event, since its directory was not watched yet.
func (c *checkpoint) isBusy(findings []*finding) bool {
	now := time.Now().UnixNano()
	return c.Calm > 0 && slices.ContainsFunc(findings, func(f *finding) bool {
		return f.after.changed != f.before.changed && time.Duration(now-f.after.changed).Abs() < c.Calm
	})
}

// wasRestored reports whether the undo that is being recorded may have brought the name back.
func (c *checkpoint) wasRestored(name string) bool { return c.restored(name).isCovered() }

func (c *checkpoint) restored(name string) node {
	if c.entry.Kind == api.ByUndo {
		if undone := c.changeOf(c.entry.Target, name); undone != nil {
			return undone.before
		}
	}
	return node{}
}

// record brings the index up to date, and adds an entry if a change is worth one.
func (c *checkpoint) record(findings []*finding) (result Result) {
	var updates, changes []*change
	var unfit []string
	isWorthIt := false
	for _, f := range findings {
		isChange := !f.adopted && !f.after.same(f.before)
		if f.after.exists() && c.isPlanted(f, isChange) {
			f.after.flags |= planted
		} else if isChange {
			f.after.flags &^= planted
		}
		if f.after != f.before {
			updates = append(updates, &f.change)
		}
		if f.after.left == overBudget && f.before.left != overBudget {
			unfit = append(unfit, f.name)
		}
		if f.after.isRefreshOf(f.before) && !c.isExclude(f.name) { // it goes along with any real change
			changes = append(changes, &f.change)
		} else if isChange {
			changes = append(changes, &f.change)
			// A build's output or a large log would otherwise hide the entries that matter.
			isWorthIt = isWorthIt || f.after.left != ignored || f.before.isCovered()
		}
	}
	c.update(updates)
	if result.LeftOut = c.unfitNotice(unfit); !isWorthIt {
		return result
	}
	if last, ok := c.index.entry(c.LastID); ok && last.Interrupted && last.Target == c.entry.Target {
		changes, c.entry.Since = joined(c.remove(last), changes), last.Since
	}
	c.entry.Quiet = c.entry.Quiet || c.entry.Kind == api.BySession && c.hasOthersWork(changes)
	c.add(&c.entry, changes)
	c.LastID, result.ID = c.entry.ID, c.entry.ID
	if c.entry.Kind == api.BySession { // the pins have moved
		c.Irreducible, result.Destroyed = 0, c.destruction(c.entry.ID, changes)
	}
	return result
}

// isPlanted decides whether a session may have written what a name now has.
func (c *checkpoint) isPlanted(f *finding, isChange bool) bool {
	if !isChange {
		return f.before.has(planted) || f.after.has(planted)
	}
	if restored := c.restored(f.name); restored.same(f.after) {
		return restored.has(planted)
	}
	// A change of mode by the user does not make the content theirs.
	return !isHeld(f.name) && c.CanWrite(c.pathOf(f.name)) || f.before.has(planted) && f.after.isFile() && f.after.content == f.before.content
}
