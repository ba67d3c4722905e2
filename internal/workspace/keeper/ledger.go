package keeper

import (
	"maps"
	"math"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project/held"
)

// A ledger has the host's protected paths as they were at the last refresh.
type ledger struct {
	records map[string]*record
	// departed are sessions that have ended, but whose repositories may not all have been found.
	departed []suspect
	// unresolved is why a session's policy could not be made again.
	unresolved error
	// warned has the files that there has been a warning about, and vanished those that have just gone.
	warned   map[string]bool
	vanished map[string]vanished
}

// Git and editors remove a file before they write it. One that is back within returnGrace is
// compared with what it was before any warning.
const returnGrace = 2 * time.Second

type vanished struct {
	was held.Entry
	at  time.Time
}

type record struct {
	policy.Protected
	tree held.Tree
	// text is the content of a single file.
	text []byte
	// unreadable says that tree is only a part.
	unreadable bool
	// created is when a session was found to have made the path, or 0.
	created int64
	// unguarded says that sessions can write it.
	unguarded bool
}

// A suspect is a session that has run since the last refresh.
type suspect struct {
	policy *policy.Policy
	// since is when it began.
	since    int64
	canWrite func(policy.Protected) bool
}

// hasUnguardedChange looks at the ctime of each file that sessions can write.
func (l *ledger) hasUnguardedChange() bool {
	for _, r := range l.records {
		if !r.unguarded {
			continue
		}
		for name, n := range r.tree {
			if n.Kind == held.File && changeTime(r.Path+name) != n.Changed {
				return true
			}
		}
	}
	return false
}

func changeTime(path string) int64 {
	var stat unix.Stat_t
	_ = unix.Lstat(path, &stat)
	return stat.Ctim.Nano()
}

// judge records the paths of all the policies, and warns of changes to those of the followed
// ones. What only a new policy lists has no earlier state to differ from.
func (k *Keeper) judge(followed, all []*policy.Policy) {
	old, now := k.ledger.records, map[string]*record{}
	var changed []*record
	for _, p := range slices.Concat(followed, all) {
		for _, item := range p.Protected {
			if now[item.Path] != nil {
				continue
			}
			r := k.look(item, old[item.Path])
			if now[item.Path] = r; slices.Contains(followed, p) && !r.equal(old[item.Path]) {
				changed = append(changed, r)
			}
		}
	}
	k.ledger.records = now
	k.noteVanished(old)

	var suspects []suspect
	if len(changed) > 0 || k.ledger.unresolved != nil {
		suspects = k.suspects()
	}
	for _, r := range changed {
		since, isSuspect := int64(math.MaxInt64), false
		for _, s := range suspects {
			if s.canWrite(r.Protected) {
				since, isSuspect = min(since, s.since), true
			}
		}
		for _, s := range k.ledger.departed {
			if old[r.Path] == nil && s.canWrite(r.Protected) {
				since, isSuspect = min(since, s.since), true
			}
		}
		if isSuspect && old[r.Path] == nil {
			r.created = since
		}
		if isSuspect && !k.Held.IsPlaceholder(r.Path) {
			k.warn(r, k.findings(r, old[r.Path], since, followed[0]))
		}
	}
	if err := k.ledger.unresolved; err != nil && len(suspects) > 0 {
		k.warnUnresolved(err)
	}
	k.withdrawWarnings(all[0])
	for _, r := range now {
		r.unguarded = !r.Held || slices.ContainsFunc(k.wards, func(w *Ward) bool { return w.canWrite(r.Protected) })
	}
	for _, w := range k.wards {
		clear(w.justGuarded)
	}
}

func (k *Keeper) noteVanished(old map[string]*record) {
	l := &k.ledger
	maps.DeleteFunc(l.vanished, func(_ string, v vanished) bool { return time.Since(v.at) > returnGrace })
	for root, r := range old {
		if l.records[root] == nil && isAbsent(root) {
			k.Held.Forgive(root)
		}
		for name, n := range r.tree {
			if now := l.records[root]; !n.HasContent() || now != nil && now.tree[name].Kind != held.Absent {
				continue
			}
			if !l.warned[root+name] {
				l.vanished[root+name] = vanished{n.Entry, time.Now()}
			} else if pending, is := k.shelf.WarningAbout(root).Files[k.shelf.Display(r.Name+name)]; is {
				l.vanished[root+name] = vanished{pending.Was, time.Now()}
			}
		}
	}
}

func (k *Keeper) look(item policy.Protected, old *record) *record {
	r := &record{Protected: item, unreadable: true}
	if old != nil {
		r.created = old.created
	}
	if item.Role == policy.Sealed {
		return r
	}
	tree, err := k.store.Scanner.Scan(item.Path, held.Scope{Omit: item.Omit, OmitSamples: item.Role == policy.GitHooks})
	if r.tree, r.unreadable = tree, err != nil; old != nil && old.tree[""].Entry == tree[""].Entry {
		r.text = old.text
	} else if tree[""].HasContent() {
		r.text = held.Read(item.Path)
	}
	return r
}

func (r *record) equal(old *record) bool {
	sameEntry := func(a, b held.Node) bool { return a.Entry == b.Entry }
	return old != nil && r.unreadable == old.unreadable && r.Inert == old.Inert && maps.EqualFunc(r.tree, old.tree, sameEntry)
}

// suspects returns the sessions that have run since their baselines. It comes after
// the look at the files, and waits to hear of the guards that were off.
func (k *Keeper) suspects() (suspects []suspect) {
	for _, w := range k.wards {
		if w.cell.FlushGuards(); !w.isIdle() {
			suspects = append(suspects, w.suspect())
		}
	}
	return suspects
}
