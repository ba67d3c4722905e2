package keeper

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/sandbox"
)

// reportPatience bounds the wait of a listing for a project that is stuck.
const reportPatience = 250 * time.Millisecond

// A Cell is a session's sandbox.
type Cell interface {
	// Guard applies guards in place of those on the same paths, and Unguard gives up
	// those whose paths have gone. Guard stops the session if it fails.
	Guard(guards []sandbox.Guard)
	Unguard(paths []string)
	// FlushGuards returns once Lapsed has been called for all that the host has done.
	FlushGuards()
	Processes() []string
	Move(from, to string) error
}

// A Ward is a session in a keeper's care.
type Ward struct {
	keeper *Keeper
	cell   Cell
	// Workdir is the host's path of the copy in which the session starts, or "".
	Workdir string
	// Earlier are the warnings that were pending when the session began.
	Earlier []string

	// origin is the policy that the sandbox was built for.
	origin     *policy.Policy
	intercepts bool
	admitted   time.Time
	since      int64
	// heldAtStart sums up the changes that were held when the session began.
	heldAtStart digest
	// names is for Wants.
	names atomic.Pointer[names]
	// announced is the latest notice of held changes, and those changes.
	announced atomic.Pointer[announcement]
	// lapsed has the paths that the session may have opened while their guards were off.
	lapsed sync.Map

	// The rest is under the keeper's lock.
	policy, previous *policy.Policy
	guards           map[string]sandbox.Guard
	// justGuarded were open to the session until after the last look at them.
	justGuarded map[string]bool
	// made are the protected paths that appeared while the session was at work.
	made map[string]bool
	// missing says since when held paths are gone from the host.
	missing map[string]time.Time
	// locks are on git's index. Blank has the files that git has removed under them, each with
	// any name that git has written instead.
	locks map[string]indexLock
	blank map[string]string
	// relinking are the deleted .git files that git is about to write.
	relinking map[string]bool
	activity  activity
}

type announcement struct {
	text string
	held digest
}

// Terms say what kind of session is admitted.
type Terms struct {
	Policy *policy.Policy
	// Intercepts says that the ward will be given the session's calls.
	Intercepts bool
	// Awaited says that a client waits for the command's end, and Terminal that Stir will be called.
	Awaited, Terminal bool
}

// Admit begins to look after a sandbox that was built from the plan, before its command starts.
func (k *Keeper) Admit(ctx context.Context, terms Terms, plan Plan, cell Cell) (*Ward, error) {
	p := terms.Policy
	w := &Ward{
		keeper: k, cell: cell, origin: p, policy: p, previous: p, intercepts: terms.Intercepts, admitted: time.Now(), since: policy.FileTime(),
		guards: map[string]sandbox.Guard{}, justGuarded: map[string]bool{}, made: map[string]bool{}, missing: map[string]time.Time{},
		locks: map[string]indexLock{}, blank: map[string]string{}, relinking: map[string]bool{},
	}
	a := &w.activity
	if a.judged, a.interval, a.rest = w.since, firstInterval, pipesInterval; terms.Awaited {
		a.interval = awaitedInterval
	}
	if a.due = w.admitted.Add(a.interval); terms.Terminal {
		a.rest = terminalInterval
	}
	for _, g := range plan.Guards {
		w.guards[g.Path] = g
	}
	if err := k.lock(ctx); err != nil {
		return nil, err
	}
	defer k.unlock()
	// What the host has done until now is not this session's doing.
	if k.trees.Flush(); k.stale.Load() || !slices.Contains(*k.policies.Load(), p) {
		if err := k.refresh(p); err != nil {
			return nil, err
		}
	}
	k.wards, w.heldAtStart, w.Earlier = append(k.wards, w), k.news.Load().digest, w.Warnings()
	if plan.version != k.version || slices.ContainsFunc(plan.Guards, func(g sandbox.Guard) bool { return g.Cover != "" }) {
		w.refit(slices.Collect(maps.Keys(w.guards))...)
	}
	w.updateNames()
	w.Workdir = w.locate(p.Workdir())
	k.updateMarker()
	k.schedule()
	return w, nil
}

// Leave ends the care, once the session's processes are gone. It waits for the finder only as
// long as the session ran. A repository that is found later is reported to the next command.
func (w *Ward) Leave() {
	k := w.keeper
	k.trees.Flush()
	found := k.finder.wait(min(time.Since(w.admitted), closePatience))
	k.await()
	defer k.unlock()
	if !slices.Contains(k.wards, w) {
		return
	}
	w.deleteBlanks()
	k.catchUp(true)
	k.wards = slices.DeleteFunc(k.wards, func(other *Ward) bool { return other == w })
	if !found {
		k.ledger.departed = append(k.ledger.departed, w.suspect())
	}
	if k.updateMarker(); !found {
		k.wake()
	}
}

// Lapsed is told that the host replaced a guarded path. Written says that more happened
// to it before the guard was back. What happened in a directory cannot be known.
func (w *Ward) Lapsed(path string, written bool) {
	if info, err := os.Lstat(path); written || err != nil || info.IsDir() {
		w.lapsed.Store(path, true)
	}
}

// CatchUp brings the notices of a running session up to date, unless that takes too long.
func (w *Ward) CatchUp() {
	ctx, cancel := context.WithTimeout(context.Background(), reportPatience)
	defer cancel()
	done := make(chan struct{})
	go func() {
		defer close(done)
		if w.keeper.lock(ctx) == nil {
			defer w.keeper.unlock()
			w.keeper.finder.wait(min(time.Since(w.admitted), reportPatience))
			w.keeper.attend(w)
		}
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Warnings returns those of the project that the user has not seen.
func (w *Ward) Warnings() []string { return w.keeper.news.Load().warnings }

// HeldNotice tells of the held changes if the session has added to them, or the user has yet to hear of them.
func (w *Ward) HeldNotice() string {
	k := w.keeper
	n, told := k.news.Load(), k.told.Load()
	if len(n.paths) == 0 || n.digest == w.heldAtStart && told != nil && *told == n.digest {
		return ""
	}
	text := k.heldNotice(n, (*k.policies.Load())[0])
	w.announced.Store(&announcement{text, n.digest})
	return text
}

// Dismiss records that the user has seen some notices.
func (w *Ward) Dismiss(notices []string) {
	if a := w.announced.Load(); a != nil && slices.Contains(notices, a.text) {
		w.keeper.told.Store(&a.held)
	}
	if slices.ContainsFunc(notices, isWarning) {
		w.keeper.shelf.Dismiss(notices)
	}
}

// IsDismissed reports whether a notice is a warning that need not be shown any more.
func (w *Ward) IsDismissed(notice string) bool {
	return isWarning(notice) && !w.keeper.shelf.IsPending(notice)
}

func isWarning(notice string) bool { return strings.HasPrefix(notice, "WARNING") }

func (w *Ward) isIdle() bool {
	return w.activity.baseline != 0 && sample(w.cell.Processes()).equal(w.activity.baseline)
}

func (w *Ward) suspect() suspect { return suspect{w.policy, w.since, w.canWrite} }

// canWrite reports whether the session can change the host's version of a path, or could lately.
func (w *Ward) canWrite(item policy.Protected) bool {
	if !w.origin.Protectable(item.Path) {
		return false
	}
	for path := item.Path; path != "/"; path = filepath.Dir(path) {
		if _, lapsed := w.lapsed.Load(path); lapsed || w.justGuarded[path] {
			return true
		}
	}
	if _, pinned := w.guards[item.Path]; pinned && isSymlink(item.Path) {
		return false
	}
	g, isCovered := w.coverOf(item.Path)
	return !isCovered || isHostsOwn(g)
}

func isSymlink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode().Type() == fs.ModeSymlink
}

// coverOf returns the innermost guard that decides what the session finds at a path.
func (w *Ward) coverOf(path string) (sandbox.Guard, bool) {
	for ; path != "/"; path = filepath.Dir(path) {
		if g, has := w.guards[path]; has && g.Kind != sandbox.GuardPin {
			return g, true
		}
	}
	return sandbox.Guard{}, false
}

// isHostsOwn is about a guard that shows the host's directory again, within a copy.
func isHostsOwn(g sandbox.Guard) bool { return g.Kind == sandbox.GuardHold && g.Source == g.Path }

func isCopy(g sandbox.Guard) bool { return g.Kind == sandbox.GuardHold && g.Source != g.Path }

// locate returns the host's path of the copy that the session finds at a path, or "".
func (w *Ward) locate(path string) string {
	if g, isCovered := w.coverOf(path); isCovered && isCopy(g) {
		return g.Source + path[len(g.Path):]
	}
	return ""
}
