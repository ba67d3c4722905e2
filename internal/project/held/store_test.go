package held

import (
	"bytes"
	"encoding/gob"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/project"
	h "opencode-pty-supervisor/test/harness"
)

// A fixture is a store with one held directory. The test plays the sessions, in its copy.
type fixture struct {
	*Store
	t          *testing.T
	host, copy string
	policies   []*policy.Policy
}

func newFixture(t *testing.T) *fixture {
	dir := t.TempDir()
	options := Options{State: project.Dir(dir + "/state"), Home: dir, IsPlaceholder: func(string) bool { return false }}
	f := &fixture{Store: options.Shelf(dir+"/app", "").Open(false), t: t, host: dir + "/app/.claude"}
	t.Cleanup(f.Close)
	h.Must(t, os.MkdirAll(f.host, 0o755))
	f.policies = []*policy.Policy{{Protected: []policy.Protected{{Path: f.host, Tree: dir + "/app", Dir: true, Held: true}}}}
	f.sync()
	f.copy = f.copyOf(f.Slots[f.host])
	return f
}

func (f *fixture) sync() {
	f.t.Helper()
	h.Must(f.t, f.Sync(f.policies))
	h.Must(f.t, f.unheld[f.host])
}

// contents describes the files and symlinks in a directory.
func (f *fixture) contents(dir string) map[string]Entry {
	tree, err := new(Scanner).Scan(dir, Scope{})
	h.Must(f.t, err)
	entries := map[string]Entry{}
	for name, n := range tree {
		if n.HasContent() {
			entries[name] = n.Entry
		}
	}
	return entries
}

// meddle turns random names into files, symlinks, directories or nothing.
func (f *fixture) meddle(random *rand.Rand, dir string) {
	for range random.IntN(4) {
		path := dir
		for range 1 + random.IntN(3) {
			path += "/" + string(rune('a'+random.IntN(2)))
		}
		h.Must(f.t, makeDirs(dir, filepath.Dir(path)))
		h.Must(f.t, os.RemoveAll(path))
		switch content := fmt.Sprint(random.IntN(3)); random.IntN(5) {
		case 0:
			h.Must(f.t, os.Symlink(content, path))
		case 1:
			h.Must(f.t, os.Mkdir(path, 0o755))
		case 2, 3:
			h.Must(f.t, os.WriteFile(path, []byte(content), os.FileMode(0o644+0o100*random.IntN(2))))
		}
	}
}

func TestAMergeLosesNothingAndLeavesTheHostAlone(t *testing.T) {
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			f, random := newFixture(t), rand.New(rand.NewPCG(seed, 0))
			for range 6 {
				base := f.contents(f.host)
				f.meddle(random, f.copy)
				f.meddle(random, f.host)
				held, host := f.contents(f.copy), f.contents(f.host)
				f.sync()

				h.Equal(t, maps.Equal(f.contents(f.host), host), true)
				inside := f.contents(f.copy)
				for _, name := range slices.Concat(slices.Collect(maps.Keys(base)), slices.Collect(maps.Keys(host)), slices.Collect(maps.Keys(held))) {
					if host[name] != base[name] && host[name].HasContent() && inside[name] != host[name] {
						t.Fatalf("sessions do not see the host's new %s", name)
					}
					isListed := slices.ContainsFunc(f.changes, func(c Change) bool { return c.name == name && c.New == held[name] })
					if held[name] != base[name] && held[name] != host[name] && !isListed {
						t.Fatalf("the held %s is lost", name)
					}
				}
				if random.IntN(3) == 0 {
					f.decide(random.IntN(2) == 0)
				}
			}
		})
	}
}

// decide must leave both sides equal: to the sessions' version with accept, and otherwise to the host's.
func (f *fixture) decide(accept bool) {
	want := f.contents(f.host)
	if accept {
		want = f.contents(f.copy)
		reviewed, err := f.Review(nil)
		h.Must(f.t, err)
		ids := []string{}
		for _, c := range reviewed {
			ids = append(ids, c.ID)
		}
		_, err = f.Accept(nil, ids)
		h.Must(f.t, err)
	}
	_, err := f.Reject(nil)
	h.Must(f.t, err)
	f.sync()
	h.Equal(f.t, len(f.changes), 0)
	h.Equal(f.t, fmt.Sprint(f.contents(f.host)), fmt.Sprint(want))
	h.Equal(f.t, fmt.Sprint(f.contents(f.copy)), fmt.Sprint(want))
}

func TestAnInterruptedWriteIsFinishedUnlessTheUserHasEdited(t *testing.T) {
	const old, fresh = "[old]\n\tkey = a long value\n", "[new]\n"
	for left, want := range map[string]string{
		old:                      fresh,
		fresh[:3] + old[3:]:      fresh,
		fresh + "\n\n" + old[8:]: fresh,
		"[mine]\n":               "[mine]\n",
	} {
		f := newFixture(t)
		path := filepath.Dir(f.host) + "/config"
		var entry bytes.Buffer
		h.Must(t, gob.NewEncoder(&entry).Encode(journalEntry{path, []byte(old), []byte(fresh), 0o644, path + ".lock"}))
		for file, content := range map[string]string{f.dir + "/journal": entry.String(), path: left, path + ".lock": lockMark} {
			h.Must(t, os.WriteFile(file, []byte(content), 0o644))
		}
		f.sync()
		h.Equal(t, string(Read(path))+string(Read(path+".lock"))+string(Read(f.dir+"/journal")), want)
	}
}

// A review or a clean removes what it finds unused, as all that is new is at first.
func TestANewStoreSurvivesTheRemovalOfUnusedOnes(t *testing.T) {
	for name, private := range map[string]bool{"shared": false, "private": true} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.Close()
			var done atomic.Bool
			var cleaner sync.WaitGroup
			cleaner.Go(func() {
				for !done.Load() {
					if _, err := f.Clean(""); err != nil {
						t.Error(err)
					}
				}
			})
			defer cleaner.Wait()
			defer done.Store(true)
			for range 200 {
				marker, err := f.NewMarker()
				h.Must(t, err)
				st := f.Open(private)
				h.Must(t, st.Sync(f.policies))
				h.Must(t, st.unheld[f.host])
				_, err = os.Stat(st.copyOf(st.Slots[f.host]))
				h.Must(t, err)
				st.Close()
				marker.Close()
			}
		})
	}
}
