package history

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	h "opencode-pty-supervisor/test/harness"
)

// eachSeed gives each seed and user other random numbers. OPTY_TEST_SEEDS sets how many seeds run.
func eachSeed(t *testing.T, test func(t *testing.T, e *h.Env, random *rand.Rand)) {
	t.Parallel()
	seeds, err := strconv.ParseUint(cmp.Or(os.Getenv("OPTY_TEST_SEEDS"), "3"), 10, 64)
	h.Must(t, err)
	for seed := range seeds {
		t.Run(fmt.Sprintf("seed=%d", seed), func(t *testing.T) {
			h.EachRepo(t, func(t *testing.T, e *h.Env) { test(t, e, rand.New(rand.NewPCG(seed, uint64(e.UID)))) })
		})
	}
}

var oddNames = []string{"a", "b", "c", "a.b", "a b", "-n", "it's", "new\nline", "\xff\xfe", "é", "*", "@x:y", ".hidden", "index", "x.lock", strings.Repeat("long", 60)}

func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// randomScript changes the work tree as it is now. Some of its commands fail.
func randomScript(e *h.Env, random *rand.Rand, commands int) (script string) {
	paths, dirs := []string{"./a"}, []string{"."}
	_ = filepath.WalkDir(e.Project, func(path string, entry fs.DirEntry, _ error) error {
		if name := "." + path[len(e.Project):]; name == "./.git" {
			return fs.SkipDir
		} else if name != "." {
			if paths = append(paths, name); entry.IsDir() && len(name) < 1000 {
				dirs = append(dirs, name)
			}
		}
		return nil
	})
	pick := func(list ...string) string { return list[random.IntN(len(list))] }
	old := func() string { return quote(pick(paths...)) }
	fresh := func() string { return quote(pick(dirs...) + "/" + pick(oddNames...)) }
	content := func() string { return fmt.Sprintf("seq %d %s", random.IntN(9), pick("0", "9", "9", "999", "200000")) }
	for range commands {
		// Nothing is written through a link, which could lead out of the project.
		target := pick(old(), fresh())
		script += pick(
			"test -L "+target+" || "+content()+" > "+target, "test -L "+target+" || "+content()+" >> "+target, "rm -f "+target+"; "+content()+" > "+target,
			"mkdir -p "+fresh(), "mkdir -p "+fresh()+"/"+quote(pick(oddNames...)), "rm -rf "+old(), "mv -T "+old()+" "+target, "cp -aT --remove-destination "+old()+" "+fresh(),
			"rm -rf "+target+"; mkdir "+target, "rm -rf "+target+"; ln -sT "+quote(pick("nowhere", "/nowhere", "\xff"))+" "+target,
			"test -L "+target+" || chmod "+pick("700", "755", "555", "1777", "u+x", "go-r", "a-w")+" "+target, "ln -T "+old()+" "+fresh(),
			pick("git add -A", "git add -A; git commit -qm more", "git reset -q --hard", "git stash -qu", "git clean -qfdx", "git gc -q --prune=now", "git checkout -q --detach HEAD~"),
		) + "\n"
	}
	return script + "true"
}

// withStaged lets git's index differ in what it only caches, by comparing what it stages.
func withStaged(e *h.Env) tree {
	state := snapshot(e)
	state[".git/index"] = e.Outside("git ls-files -s").Stdout
	return state
}

func isBackWithStaged(e *h.Env, was tree) {
	e.T.Helper()
	h.Equal(e.T, withStaged(e)[".git/index"], was[".git/index"])
	was = maps.Clone(was)
	was[".git/index"] = snapshot(e)[".git/index"]
	was.isBack(e)
}

func TestUndoRetracesRandomWork(t *testing.T) {
	eachSeed(t, func(t *testing.T, e *h.Env, random *rand.Rand) {
		for range 4 {
			e.Outside(randomScript(e, random, 10))
		}
		e.Inside("true").OK()
		var states []tree
		for range 25 {
			before, script, made := withStaged(e), randomScript(e, random, 1+random.IntN(5)), 1
			switch random.IntN(8) {
			case 0:
				e.Opty("shutdown").OK()
				fallthrough
			case 1, 2: // then a command, with no look at the history in between
				e.Outside(script).OK()
				if edited := withStaged(e); !maps.Equal(edited, before) {
					states, before = append(states, before), edited
				}
				script = randomScript(e, random, 2)
			}
			if e.Inside(script).OK(); maps.Equal(withStaged(e), before) {
				made = 0
			}
			if states = append(states, slices.Repeat([]tree{before}, made)...); len(entries(e)) != len(states) {
				t.Fatalf("there are %d entries for %d changes, after:\n%s", len(entries(e)), len(states), script)
			}
		}

		last := withStaged(e)
		for id := len(states); id > 0; id-- {
			h.Lacks(t, e.Opty("undo", strconv.Itoa(id)).OK().Stderr, "could not", "did not")
			isBackWithStaged(e, states[id-1])
		}
		for id := 2 * len(states); id > len(states); id-- {
			e.Opty("undo", strconv.Itoa(id)).OK()
		}
		isBackWithStaged(e, last)
	})
}

// A kill comes at a random share of the time that the same work took without one.
func TestAKilledSupervisorLosesNothing(t *testing.T) {
	eachSeed(t, func(t *testing.T, e *h.Env, random *rand.Rand) {
		e.Config(`history = "6M"`)
		e.Outside("for d in $(seq 10); do mkdir $d; for f in $(seq 20); do echo $d $f > $d/$f; done; done; chmod 555 1").OK()
		supervisor := e.Supervise()
		took := map[string]time.Duration{}
		// run reports whether opty succeeded. From the second time on, the supervisor is killed.
		run := func(args ...string) bool {
			began, job := time.Now(), e.Spawn(e.Command(append([]string{"opty"}, args...)...))
			if took[args[0]] == 0 {
				defer func() { took[args[0]] = time.Since(began) }()
				return job.Finish().OK().Status == 0
			}
			time.Sleep(time.Duration(random.Float64() * float64(took[args[0]])))
			supervisor.Stop(syscall.SIGKILL)
			defer func() { e.Opty("shutdown"); supervisor = e.Supervise() }() // opty may have started one
			return job.Finish().Status == 0
		}

		for round := range 8 {
			e.Inside("true").OK()
			before, known := snapshot(e), append(entries(e), entry{})[0].ID
			script := fmt.Sprintf("rm -r 2 3; echo x > 2; rm 4/1; mkdir 4/1; sed -i s/$/%d/ [5-9]/*; chmod u+w 1; rm 1/1; chmod u-w 1; %s", round, fill("large", 1))
			reported := run("run", "--", "sh", "-c", script)
			list := entries(e)
			if len(list) == 0 || list[0].ID == known {
				h.Equal(t, reported, false)
				before.isBack(e)
				continue
			}
			h.Equal(t, list[0].ID, known+1)
			h.Equal(t, list[0].Kind, "session")
			h.Equal(t, reported && list[0].Quiet, false)

			after := snapshot(e)
			if !run("undo", list[0].id()) {
				if again := e.Opty("undo", list[0].id()); again.Status != 0 {
					h.Contains(t, again.Stderr, "has been undone")
				}
			}
			before.isBack(e)
			if round%3 == 0 {
				e.Opty("undo", entries(e)[0].id()).OK()
				after.isBack(e)
				e.Opty("undo", list[0].id()).OK()
			}
		}
	})
}

// Undoing the removal makes a copy, so the link that is left looks like a file that was moved in.
func TestALinkIsRemovedAfterItsTwinCameBack(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("first", "content\n")
		for _, script := range []string{"ln first second", "echo > other", "rm first"} {
			e.Inside(script).OK()
		}
		e.Opty("undo", "3").OK()
		h.Lacks(t, e.Opty("undo", "1").OK().Stderr, "did not")
		h.Equal(t, e.Outside("cat first; test ! -e second").OK().Stdout, "content\n")
	})
}
