// Package keeper looks after the protected paths of one project and profile while it is in
// use. It keeps the sessions' copies in step with the host, guards new paths as they
// appear, and reports the changes on the host that a session may have made.
//
//	keeper.go     notices that something has changed
//	refresh.go    looks at everything again
//	ward.go       is one session
//	follow.go     updates a session's guards
//	calls.go      answers a session's calls that remove or make a held name
//	dirs.go       does the same for directories, worktrees among them
//	indexlock.go  hides deleted files from git while that writes its index
//	ledger.go     compares the host's protected paths with how they were
//	findings.go   decides which of those changes are worth a warning
//	news.go       words the warnings and the held changes
//	activity.go   tells whether a session has run at all
//	finder.go     finds nested repositories
package keeper

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/project/held"
	"opencode-pty-supervisor/internal/workspace/watch"
	"opencode-pty-supervisor/sandbox"
)

const (
	// maxPolicies bounds those for which a launch needs no refresh.
	maxPolicies = 8
	// After a burst, refreshes that nobody waits for take a fifth of a processor at most.
	burst, leisure = 100 * time.Millisecond, 5
	// retryDelay is the wait for a refresh that no event will ask for.
	retryDelay = 50 * time.Millisecond
	// closePatience bounds the wait for the finder, which may be stuck on a dead mount.
	closePatience = 2 * time.Second
)

// Options are what keepers are made with.
type Options struct {
	Held    held.Options
	Watcher *watch.Watcher
	Log     *slog.Logger
	// HeldChanged is called when the held changes are no longer what they were. It must not wait.
	HeldChanged func()
}

// A Keeper serves the sessions of one tenant.
type Keeper struct {
	Options
	shelf   *held.Shelf
	project string
	profile string
	finder  *finder
	// sources are the directories that the policies were made from. In trees, every name matters.
	sources, trees *watch.Dirs
	// timer calls tick.
	timer *time.Timer

	// stale says that an event has come since the last refresh began.
	stale atomic.Bool
	// attentive says that events are to be dealt with at once, and not at the next launch.
	attentive atomic.Bool
	// rested is when the next tick may refresh, in nanoseconds.
	rested atomic.Int64
	// policies are those that the last refresh was for.
	policies atomic.Pointer[[]*policy.Policy]
	// news is what sessions are told, and told the held changes that the user has heard of.
	news atomic.Pointer[news]
	told atomic.Pointer[digest]

	// turn is a lock that a launch can stop waiting for. It guards the fields below.
	turn   chan struct{}
	closed bool
	store  *held.Store
	marker *held.Marker
	wards  []*Ward
	ledger ledger
	// nested lists the files of the repositories that the finder has found.
	nested *policy.Policy
	// version counts the changes to the store's copies and covers.
	version int
	// unsure says that the next use needs a refresh, though no event may say so.
	unsure bool
	retry  time.Duration
	// said has the notices that are given only once.
	said map[string]bool
}

// New returns a keeper, which does nothing until its first plan.
func New(options Options, project, profile string, private bool) *Keeper {
	k := &Keeper{Options: options, shelf: options.Held.Shelf(project, profile), project: project, profile: profile, turn: make(chan struct{}, 1), said: map[string]bool{}}
	k.ledger.warned, k.ledger.vanished = map[string]bool{}, map[string]vanished{}
	k.timer = time.AfterFunc(time.Hour, k.tick)
	k.timer.Stop()
	k.policies.Store(&[]*policy.Policy{})
	k.news.Store(&news{})
	k.sources = options.Watcher.NewOptionalDirs(func(path string, _ bool) {
		if path == "" || slices.ContainsFunc(*k.policies.Load(), func(p *policy.Policy) bool { return p.DependsOn(path) }) {
			k.outdate()
		}
	}, k.outdate) // without watches, it stays unsure, and so looks again and again
	k.trees = options.Watcher.NewDirs(func(string, bool) { k.outdate() })
	k.finder = newFinder(options.Watcher, project, func(dir string) {
		if !(*k.policies.Load())[0].Knows(dir) {
			k.outdate()
		}
	}, k.wake)
	k.store = k.shelf.Open(private)
	k.store.Scanner.Visit = func(dir string) { k.watch(k.trees, dir) }
	return k
}

func (k *Keeper) lock(ctx context.Context) error {
	select {
	case k.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (k *Keeper) await()  { k.turn <- struct{}{} }
func (k *Keeper) unlock() { <-k.turn }

// outdate is called for events, so it does not wait.
func (k *Keeper) outdate() {
	k.stale.Store(true)
	k.wake()
}

func (k *Keeper) wake() {
	if k.attentive.Load() {
		k.timer.Reset(time.Until(time.Unix(0, k.rested.Load())))
	}
}

// A Plan is the keeper's part of a sandbox.
type Plan struct {
	Guards []sandbox.Guard
	Mounts []sandbox.Mount
	// Notices are for the user.
	Notices []string

	version int
}

// Plan brings the copies for a policy up to date, and says how to mount them.
func (k *Keeper) Plan(ctx context.Context, p *policy.Policy) (Plan, error) {
	if err := k.lock(ctx); err != nil {
		return Plan{}, err
	}
	defer k.unlock()
	if k.closed { // the launch has failed meanwhile
		return Plan{}, os.ErrClosed
	}
	if k.isStale() || !slices.Contains(*k.policies.Load(), p) {
		if err := k.refresh(p); err != nil {
			return Plan{}, err
		}
	}
	plan := Plan{Guards: slices.Clone(p.Guards()), Mounts: k.store.Mounts(p), version: k.version}
	say := func(notice string) {
		if !k.said[notice] {
			plan.Notices, k.said[notice] = append(plan.Notices, notice), true
		}
	}
	for i, g := range plan.Guards {
		var unheld error
		if plan.Guards[i], unheld = k.store.Fit(g); unheld != nil {
			say(fmt.Sprintf("%s is read-only inside, since opty cannot keep a copy of it: %v", p.Display(g.Path), unheld))
		}
	}
	plan.Notices = append(plan.Notices, k.heldElsewhere(p)...)
	if k.finder.isOverrun() {
		say("the project has too many directories to watch, so a new repository in it may not be reported. Raise the sysctl fs.inotify.max_user_watches")
	}
	return plan, nil
}

// Settle looks at everything at once, as is due before and after the user decides about changes.
// Without a policy, it does so for the sessions that run.
func (k *Keeper) Settle(ctx context.Context, p *policy.Policy) error {
	if err := k.lock(ctx); err != nil {
		return err
	}
	defer k.unlock()
	if k.closed || p == nil && len(k.wards) == 0 {
		return nil
	}
	err := k.refresh(p)
	if len(k.ledger.departed) > 0 && k.finder.wait(closePatience) {
		k.attend(nil)
	}
	for _, w := range k.wards {
		w.releaseMissing(0)
	}
	return err
}

// isStale needs the lock, as do the other methods that do not take it.
func (k *Keeper) isStale() bool {
	k.trees.Flush()
	return k.stale.Load() || k.unsure
}

// catchUp refreshes if anything has changed. A session can write a file through another
// name, which makes no event here, so it also looks at the files that sessions can reach.
func (k *Keeper) catchUp(suspectWrites bool) {
	if !k.isStale() && (!suspectWrites || !k.ledger.hasUnguardedChange()) {
		return
	}
	if err := k.refresh(nil); err != nil && !k.said[err.Error()] {
		k.said[err.Error()] = true
		k.Log.Error("held paths are out of date", "project", printable.Text(k.project), "reason", printable.Text(err.Error()))
	}
}

func (k *Keeper) tick() {
	k.await()
	defer k.unlock()
	k.attend(nil)
}

// attend deals with events while sessions run, and samples those that are due, and also one other.
func (k *Keeper) attend(also *Ward) {
	if k.closed || !k.attentive.Load() {
		return
	}
	began, sampled, active := time.Now(), policy.FileTime(), false
	samples := map[*Ward]fingerprint{}
	for _, w := range k.wards {
		if w.activity.isDue(began) || w == also {
			samples[w] = sample(w.cell.Processes())
			active = active || !samples[w].equal(w.activity.baseline)
		}
	}
	// All that was done before the samples is judged now, unless the finder is still behind.
	k.trees.Flush()
	judged := !k.finder.isBusy()
	k.catchUp(active)
	for w, sample := range samples {
		w.activity.advance(sample, sampled, judged)
	}
	for _, w := range k.wards {
		w.releaseMissing(missingGrace)
		w.dropStaleLocks()
	}
	if judged {
		k.ledger.departed = nil
	}

	rested := max(k.rested.Load(), began.Add(-burst*leisure).UnixNano()) + int64(time.Since(began)*leisure)
	k.rested.Store(rested)
	k.updateMarker()
	k.schedule()
}

// schedule sets the timer for whatever is due next.
func (k *Keeper) schedule() {
	if len(k.wards) == 0 {
		return
	}
	delay := terminalInterval
	if k.unsure {
		delay = k.retry
	}
	for _, w := range k.wards {
		if delay = min(delay, time.Until(w.activity.due)); len(w.missing) > 0 || len(w.locks) > 0 {
			delay = min(delay, missingGrace)
		}
	}
	k.timer.Reset(max(delay, time.Until(time.Unix(0, k.rested.Load()))))
	if k.stale.Load() { // that call may have undone an event's
		k.wake()
	}
}

// Close ends the keeper, which must have no wards.
func (k *Keeper) Close() {
	if k.attentive.Load() { // a session has left changes that the finder has yet to reach
		k.finder.wait(closePatience)
		k.tick()
	}
	k.await()
	defer k.unlock()
	k.closed = true
	k.timer.Stop()
	k.finder.close()
	k.sources.Close()
	k.trees.Close()
	if k.marker != nil {
		k.marker.Close()
	}
	k.store.Close()
}
