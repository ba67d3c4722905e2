package history

import (
	"fmt"
	"os"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const megabyte = 1 << 20

// fill is a command that writes so many megabytes, which cannot be compressed.
func fill(name string, megabytes int) string {
	return fmt.Sprintf("head -c %d /dev/urandom > %s", megabytes*megabyte, name)
}

func withinBudget(e *h.Env, megabytes int64) {
	e.T.Helper()
	if size := sizeOf(storeOf(e)); size > megabytes*megabyte {
		e.T.Fatalf("the store has %d bytes", size)
	}
}

func TestEqualContentIsStoredOnce(t *testing.T) {
	eachDir(t, func(_ *testing.T, e *h.Env) {
		e.Outside(fill("file", 3)).OK()
		e.Inside("cp file a; cp file b").OK()
		e.Inside("mv a c; echo more >> b").OK()
		withinBudget(e, 4)
	})
}

func TestTheOldestEntriesMakeRoom(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Config(`history = "8M"`)
		var states []tree
		for range 12 {
			states = append(states, snapshot(e))
			h.Equal(t, e.Inside(fill("file", 1)).OK().Stderr, "")
			withinBudget(e, 8)
		}
		list := entries(e)
		h.Equal(t, len(list) >= 4 && len(list) < 8, true)
		h.Contains(t, e.Opty("undo", "1").Exits(1).Stderr, "entry 1 has been dropped")
		for _, entry := range list[:3] {
			e.Opty("undo").OK()
			states[entry.ID-1].isBack(e)
		}
	})
}

func TestWhatWasDestroyedOutranksWhatWasCreated(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Config(`history = "8M"`)
		e.Outside(fill("precious", 5) + ";" + fill("replaced", 1)).OK()
		before := snapshot(e)
		said := e.Inside("rm precious; echo x > small;" + fill("new", 5) + ";" + fill("replaced", 9)).OK().Stderr
		h.Contains(t, said, "the history's 8M has no room for new, replaced")
		withinBudget(e, 8)
		h.Equal(t, e.Inside("true").OK().Stderr, "")
		h.Contains(t, e.Opty("history").OK().Stderr, "left out, as too large for the history's budget: new, replaced")

		h.Contains(t, e.Opty("undo").OK().Stderr, "did not remove new", "is now at replaced.opty-kept")
		e.Outside("rm new replaced.opty-kept").OK()
		before.isBack(e)
	})
}

func TestALongSessionKeepsTheCheckpointBeforeIt(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Config(`history = "8M"`)
		e.Outside(fill("precious", 3)).OK()
		before := snapshot(e)
		shell := e.Shell()
		shell.Must("rm precious")
		for range 8 {
			h.Equal(t, e.Inside(fill("file", 1)).OK().Stderr, "")
			withinBudget(e, 8)
		}
		shell.Leave()
		for _, entry := range entries(e) {
			e.Opty("undo", entry.id()).OK()
		}
		before.isBack(e)
	})
}

func TestTheUsersEditsAreNeverJoinedToACommand(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Config(`history = "4M"`)
		e.Write("file", "x\n")
		e.Inside("rm file").OK()
		for i := range 6 {
			e.Outside(fill("document", 1) + fmt.Sprint("; touch mine", i)).OK()
			e.Inside("true").OK()
			withinBudget(e, 4)
		}
		e.Opty("undo").OK()
		h.Equal(t, e.Outside("echo *").OK().Stdout, "document file mine0 mine1 mine2 mine3 mine4 mine5\n")
	})
}

func TestLookingAtTheHistoryKeepsAProfilesBudget(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Config("history = \"2M\"\n[profile.big]\nhistory = \"32M\"\n")
		for range 3 {
			e.Inside(fill("file", 2), "--profile", "big").OK()
		}
		e.Opty("shutdown").OK()
		h.Equal(t, len(entries(e)), 3)
	})
}

func TestAProjectThatDoesNotFitIsTold(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Config(`history = "8M"`)
		e.Outside(fill("a", 4) + ";" + fill("b", 5) + "; echo x > small; seq 1000000 | tr 0-9 x > text").OK()
		h.Contains(t, e.Inside("true").OK().Stderr, "no room for b")
		h.Equal(t, e.Inside("mv a moved").OK().Stderr, "")
		withinBudget(e, 8)

		e.Config(`history = "32M"`)
		before := snapshot(e)
		e.Inside("rm *").OK()
		e.Opty("undo").OK()
		before.isBack(e)
	})
}

func TestAFullDiskIsSaidOnceAndStopsNothing(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.New(t)
	history := e.Path("~/.local/state/opencode-pty/history")
	h.Must(t, os.MkdirAll(history, 0o700))
	supervisor := e.SuperviseWith(e.Command("unshare", "--mount", "sh", "-c", `mount -t tmpfs -o size=2m,mode=700 small "$0" && exec "$@"`, history, "opencode-pty-supervisor", "--socket", e.Socket))
	e.Inside("echo x > small").OK()
	h.Contains(t, e.Inside(fill("large", 3)).OK().Stderr, "the history is not being kept", "no space left on device")
	h.Equal(t, e.Inside("echo y > small").OK().Stderr, "")
	h.Contains(t, e.Opty("undo").Exits(125).Stderr, "nothing was undone", "no space left")

	e.Outside("rm large").OK()
	for len(entries(e)) < 2 { // a slow failure is not tried again at once
		e.Inside("true").OK()
	}
	h.Equal(t, entries(e)[0].Quiet, true)
	e.Opty("undo", "2").OK()
	h.Equal(t, e.Read("small"), "x\n")
	h.Equal(t, strings.Count(supervisor.Stop(15), "a checkpoint failed"), 1)
}

func TestDamageIsFoundBeforeAnythingChanges(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Outside("echo first > a; echo precious > b").OK()
		e.Inside("rm a b").OK()
		e.Outside("sed -i s/precious/pr3cious/ " + storeOf(e) + "/packs/0").OK()
		h.Contains(t, e.Opty("undo").Exits(125).Stderr, "nothing was undone", "damaged", "opty clean --history")
		h.Equal(t, e.Outside("ls").OK().Stdout, "")
		e.Opty("undo", "--", "a").OK()

		e.Outside("head -c 20000 /dev/urandom > " + storeOf(e) + "/index").OK()
		h.Contains(t, e.Inside("echo x > c").OK().Stderr, "damaged")
		e.Opty("clean", "--history").OK()
		h.Equal(t, e.Inside("rm c").OK().Stderr, "")
		e.Opty("undo").OK()
	})
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Inside("echo x > file").OK()
		h.Equal(t, e.Read("~/.local/state/opencode-pty/history/version"), "1\n")
		e.Write("~/.local/state/opencode-pty/history/version", "2\n")
		before := snapshot(e.At(storeOf(e) + "/packs"))
		h.Contains(t, e.Inside("echo y > file").OK().Stderr, "written by a newer opty")
		e.Opty("undo").Exits(125)
		before.isBack(e.At(storeOf(e) + "/packs"))
	})
}
