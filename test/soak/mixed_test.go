package soak

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/census"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

const trees = 6

var plans atomic.Int64

// kinds are the ways for a session to go. Each checks its own result.
var kinds = map[string]func(r *rig, dir *os.File) error{
	"success":   plain("", 0, "true"),
	"failure":   plain("oops\r\n", 7, "sh", "-c", "echo oops; exit 7"),
	"signal":    plain("", 143, "sh", "-c", "kill $$"),
	"not found": plain("", 127, "no-such-program"),
	"output":    plain(strings.Repeat("y\r\n", 20_000), 0, "sh", "-c", "yes | head -n 20000"),
	"leftovers": plain("", 0, "sh", "-c", "setsid sleep 1000 &"),
	"time limit": func(r *rig, dir *os.File) error {
		return r.launch(dir, api.Launch{Argv: api.Strings{"sleep", "1000"}, TimeoutMs: 5}, 124)
	},
	"private": func(r *rig, dir *os.File) error {
		return r.launch(dir, api.Launch{Argv: api.Strings{"touch", "/tmp/file"}, Flags: api.Flags{Private: true}}, 0)
	},
	"another plan": func(r *rig, dir *os.File) error { // more than a workspace keeps roots for
		tree := r.Path(fmt.Sprintf("~/trees/%d", plans.Add(1)%trees))
		return r.launch(dir, api.Launch{Argv: api.Strings{"test", "-d", tree}, Flags: api.Flags{RO: []string{tree}}}, 0)
	},
	"input": func(r *rig, dir *os.File) error {
		c, err := r.start(dir, "head", "-n1")
		if err != nil {
			return err
		}
		return errors.Join(c.Write(wire.TypeInput, []byte("in\n")), c.finish("in\r\nin\r\n", 0))
	},
	"hang-up": func(r *rig, dir *os.File) error {
		c, err := r.start(dir, "sleep", "1000")
		if err != nil {
			return err
		}
		c.HangUp()
		return c.finish("", 143)
	},
	"abandoned": func(r *rig, dir *os.File) error {
		c, err := r.start(dir, "yes")
		if err == nil {
			_, err = c.Next()
			c.Close()
		}
		return err
	},
	"pipes": func(r *rig, dir *os.File) error {
		cmd := r.Command("opty", "run", "--", "cat")
		cmd.Dir, cmd.Stdin = dir.Name(), strings.NewReader("through")
		output, err := cmd.Output()
		return errors.Join(err, same(string(output), "through"))
	},
	"driven": func(r *rig, dir *os.File) error {
		target, err := r.background(dir, `echo ready; read line; echo "got $line"; exec sleep 1000`)
		if err != nil {
			return err
		}
		var page api.Page
		var screen api.Screen
		return errors.Join(
			r.ask(api.OpSend, api.Send{Target: target, Data: []byte("it\n")}, &api.None{}), r.await(target, "got it"),
			r.ask(api.OpRead, api.Read{Target: target}, &page), r.ask(api.OpScreen, target, &screen),
			r.ask(api.OpList, api.None{}, &[]api.Session{}), r.remove(target),
			same(len(page.Lines), 3), same(strings.Join(screen.Trimmed(), ","), "ready,it,got it"))
	},
	"neighbours": neighbours,
	"watched": func(r *rig, dir *os.File) error {
		target, err := r.background(dir, "echo ready; read line; exit 3")
		if err != nil {
			return err
		}
		c, err := r.open(api.OpAttach, nil, api.Attach{Target: target, Cols: 80, Rows: 24}, &api.Attached{})
		if err != nil {
			return err
		}
		defer c.Close()
		typeErr := c.Write(wire.TypeInput, []byte("\n"))
		exit, err := c.Stream(func([]byte) error { return nil })
		return errors.Join(typeErr, err, same(exit.Status(), 3), r.remove(target))
	},
}

// neighbours has a session signal two others, and end one of them. Each session's end takes
// its own leftover, and no process of another's.
func neighbours(r *rig, dir *os.File) error {
	first, err := r.neighbour(dir)
	if err != nil {
		return err
	}
	second, err := r.neighbour(dir)
	if err != nil {
		return err
	}
	var waited api.Waited
	return errors.Join(
		plain("", 0, "sh", "-ec", "setsid sleep 1000 & kill -0 $2; kill $1", "sh", first.shell, first.leftover)(r, dir),
		r.ask(api.OpWait, api.Wait{Target: first.Target}, &waited), same(waited.Session.ExitCode != nil && *waited.Session.ExitCode == 143, true),
		plain("", 1, "sh", "-c", `grep -qs '^State:.[^ZX]' /proc/$0/status || exit 1`, first.leftover)(r, dir),
		second.answers(r, dir), r.remove(first.Target), r.remove(second.Target))
}

func plain(output string, status int, argv ...string) func(*rig, *os.File) error {
	return func(r *rig, dir *os.File) error {
		c, err := r.start(dir, argv...)
		if err != nil {
			return err
		}
		return c.finish(output, status)
	}
}

func (r *rig) launch(dir *os.File, launch api.Launch, status int) error {
	c, err := r.open(api.OpRun, dir, launch, &api.Started{})
	if err != nil {
		return err
	}
	return c.finish("", status)
}

func TestMixedSessionsLeaveNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	projects := r.projects(2)
	dirs := []*os.File{r.dir, projects[0].dir, projects[1].dir}
	r.Write("~/.npm/_cacache/entry", "for an overlay")
	for i := range trees {
		r.Write(fmt.Sprintf("~/trees/%d/entry", i), "")
	}
	names := slices.Sorted(maps.Keys(kinds))
	for _, name := range append(slices.Repeat([]string{"another plan"}, trees), names...) {
		if err := kinds[name](r, r.dir); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	choreNames := slices.Sorted(maps.Keys(chores))
	for _, name := range choreNames {
		if err := projects[0].do(name); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	mounts, files := r.mostInAWorkspace()
	before := r.baseline()

	// Each number is at least one session. A chore costs as much as some dozens.
	const choreEvery = 30
	inParallel(t, size(300, 100_000), func(i int) (err error) {
		random := rand.New(rand.NewPCG(1, uint64(i)))
		name := names[random.IntN(len(names))]
		if i%choreEvery == 0 {
			name = choreNames[i/choreEvery%len(choreNames)]
			err = projects[random.IntN(len(projects))].do(name)
		} else {
			err = kinds[name](r, dirs[random.IntN(len(dirs))])
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})

	// The end of a workspace would hide what has piled up in it. The roots that it
	// keeps are among its descriptors.
	eventually(t, func() error {
		const forSpares = 12
		if nowMounts, nowFiles := r.mostInAWorkspace(); nowMounts > mounts || nowFiles > files+forSpares {
			return fmt.Errorf("a workspace has %d mounts and %d descriptors, and began with %d and %d", nowMounts, nowFiles, mounts, files)
		}
		return nil
	})
	for _, p := range projects {
		p.isWhole()
	}
	r.returnsTo(before)
	harness.Equal(t, r.Outside(`find ~/.local/state -name file`).OK().Stdout, "")
}

func (r *rig) mostInAWorkspace() (mounts, files int) {
	for _, p := range census.Tree(r.process.PID) {
		if p.Depth == 1 {
			mounts, files = max(mounts, r.mounts(p)), max(files, descriptors(p))
		}
	}
	return mounts, files
}

// inParallel shares out the numbers below count, and stops at the first error.
func inParallel(t *testing.T, count int, do func(i int) error) {
	t.Helper()
	var next atomic.Int64
	var workers sync.WaitGroup
	for range 4 {
		workers.Go(func() {
			for i := int(next.Add(1) - 1); i < count && !t.Failed(); i = int(next.Add(1) - 1) {
				if err := do(i); err != nil {
					t.Errorf("number %d: %v", i, err)
				}
			}
		})
	}
	if workers.Wait(); t.Failed() {
		t.FailNow()
	}
}
