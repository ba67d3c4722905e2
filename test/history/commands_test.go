package history

import (
	"strings"
	"testing"
	"time"

	h "opencode-pty-supervisor/test/harness"
)

func TestEachUndoGoesFurtherBackAndCanBeRedone(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		h.Contains(t, e.Opty("undo").Exits(1).Stderr, "there is nothing to undo")
		h.Equal(t, e.Opty("history", "--json").OK().Stdout, "[]\n")
		first := snapshot(e)
		h.Equal(t, e.Inside("echo two >> file").OK().Stderr, "")
		second := snapshot(e)
		e.Inside("mkdir dir && mv file dir/moved").OK()
		third := snapshot(e)

		list := entries(e)
		h.Equal(t, len(list), 2)
		h.Equal(t, list[0].Commands[0], "sh -c 'mkdir dir && mv file dir/moved'")
		h.Equal(t, list[0].Files, 2)
		h.Equal(t, list[1].Files, 1)
		h.Equal(t, time.Since(list[0].Time).Abs() < time.Hour, true)

		h.Contains(t, e.Opty("undo").OK().Stderr, "undid entry 2", "`opty undo 3`")
		second.isBack(e)
		e.Opty("undo").OK()
		first.isBack(e)
		h.Contains(t, e.Opty("undo").Exits(1).Stderr, "there is nothing to undo")
		h.Contains(t, e.Opty("undo", "1").Exits(1).Stderr, "has been undone")
		h.Contains(t, e.Opty("history").OK().Stdout, "opty undo 1", "(undone)")

		e.Opty("undo", "4").OK()
		e.Opty("undo", "3").OK()
		third.isBack(e)
		e.Opty("undo").OK()
		second.isBack(e)
	})
}

func TestACommandThatChangesNothingMakesNoEntry(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write(".gitignore", "build/\n")
		for _, script := range []string{
			"true", "cat file", "touch file", "cp file copy && mv copy file", "echo x > new && rm new", "echo x > /tmp/x; echo x > ~/.x",
			"touch -d yesterday file && git status", "git log && git diff", "mkdir build && echo x > build/x", "echo y > build/y",
		} {
			e.Inside(script).OK()
			h.Equal(t, script+": "+kinds(e), script+": ")
		}
	})
}

func TestUndoKeepsLaterWork(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Write("other", "old\n")
		e.Inside("echo session > file; echo session > other; mkdir made; echo x > made/x").OK()
		e.Write("file", "mine\n")
		e.Write("made/mine", "mine\n")
		before := snapshot(e)
		refusal := e.Opty("undo").Exits(1).Stderr
		h.Contains(t, refusal, "nothing was undone", "- file, by entry 2", "--force")
		h.Lacks(t, refusal, "- other", "- made")
		before.isBack(e)

		e.Opty("undo", "--", "other", "made").OK()
		h.Equal(t, e.Outside("cat file other; ls made").OK().Stdout, "mine\nold\nmine\n")
		partly := snapshot(e)
		e.Opty("undo", "--force").OK()
		h.Equal(t, e.Read("file"), "one\n")
		h.Equal(t, entries(e)[3].Undone, true)
		e.Opty("undo", "4").OK() // what was overwritten has been saved
		partly.isBack(e)
	})
}

func TestAnOlderEntryCanBeUndoneAlone(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Outside("mkdir -m 750 dir && echo a > dir/a && echo b > dir/b && echo c > c").OK()
		e.Inside("rm dir/a").OK()
		e.Inside("rm -r dir").OK()
		e.Inside("echo more >> c").OK()
		e.Opty("undo", "1").OK()
		h.Equal(t, e.Outside("stat -c %a dir; cat dir/* c").OK().Stdout, "750\na\nc\nmore\n")
		h.Contains(t, e.Opty("undo", "--", "dir/b").Exits(1).Stderr, "entry 3", "did not change dir/b; entry 2")
		e.At("dir").Opty("undo", "2", "--", "b").OK()
		h.Equal(t, e.Read("dir/b"), "b\n")
	})
}

func TestDiffIsOneThatPatchApplies(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("seq 100 > long; echo gone > gone; echo x > 'with space'; printf unended > unended; git add -A; git commit -qm more; cp -a . ../copy").OK()
		e.Inside("sed -i 50s/^/new/ long; rm gone; mkdir sub; echo new > sub/new; echo y >> 'with space'; printf ' still' >> unended; chmod +x file; ln -s file link; printf '\\0' > a.bin; git add -A; git commit -qm all").OK()
		patch := e.Write("~/patch", e.Opty("diff").OK().Stdout)
		e.At("../copy").Outside("git apply " + patch).OK()
		e.Outside("diff -r -x .git -x a.bin --no-dereference . ../copy && test -x ../copy/file").OK()

		only := e.Opty("diff", "1", "--", "sub").OK().Stdout
		h.Contains(t, only, "+++ b/sub/new", "+new")
		h.Lacks(t, only, "long")
	})
}

func TestDiffOfAnySizeIsWhole(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Inside("for i in $(seq 30); do seq -f \"$i %g\" 20000 > $i; done; seq 1000000 > large; head -c 9 /dev/zero > binary; mkdir empty").OK()
		diff := e.Opty("diff").OK().Stdout
		h.Equal(t, strings.Count(diff, " 20000\n"), 30)
		h.Contains(t, diff, "# large: added, too large to show", "# binary: added, binary; 0B before and 9B after", "# empty: empty directory added")
	})
}

func TestTextFromACommandStaysText(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Inside("printf '\\033[2Jcontent\\n' > '\x1b[2Jname\n\xff'").OK()
		shown := e.Opty("history").OK().Stdout + e.Opty("history", "--json").OK().Stdout + e.Opty("diff").OK().Stdout
		e.Write("\x1b[2Jname\n\xff", "changed")
		shown += e.Opty("undo").Exits(1).Stderr + e.Opty("undo", "--force").OK().Stderr
		h.Lacks(t, shown, "\x1b", "\xff", "name\n")
		h.Contains(t, shown, `+\x1b[2Jcontent`, `- \x1b[2Jname\n\xff, by entry 2`)
	})
}

func TestBadOperandsAreRefused(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Inside("echo x > file").OK()
		for _, command := range []string{"undo", "diff"} {
			h.Contains(t, e.Opty(command, "file").Exits(125).Stderr, "paths go after --")
			h.Contains(t, e.Opty(command, "0").Exits(125).Stderr, "not the ID")
			h.Contains(t, e.Opty(command, "1", "2").Exits(125).Stderr, "usage")
			h.Contains(t, e.Opty(command, "--").Exits(125).Stderr, "no path follows")
			h.Contains(t, e.Opty(command, "--", "").Exits(125).Stderr, "empty")
			h.Contains(t, e.Opty(command, "--project", "").Exits(125).Stderr, "empty")
			h.Contains(t, e.Opty(command, "7").Exits(1).Stderr, "there is no entry 7")
			h.Contains(t, e.Opty(command, "--", "/etc/passwd").Exits(1).Stderr, "did not change /etc/passwd")
		}
		h.Contains(t, e.Inside("opty undo", "--ro", h.Bin).Exits(125).Stderr, "inside an opty session")
		h.Equal(t, e.Read("file"), "x\n")
	})
}

func TestDestroyingALotGetsOneLine(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("mkdir src; for i in $(seq 60); do echo $i > src/$i; done; git add -A; git commit -qm src").OK()
		for _, harmless := range []string{"rm file", "mv src lib", "mv lib src", "git switch -q --detach HEAD~", "git switch -q main", "git gc -q"} {
			h.Equal(t, harmless+e.Inside(harmless).OK().Stderr, harmless)
		}
		h.Equal(t, e.Inside("rm -r src").OK().Stderr, "opty: this deleted 60 files. If that was a mistake, run `opty undo 7`, outside the sandbox\n")
		e.Opty("undo", "7").OK()
		h.Contains(t, e.Inside("for f in src/*; do : > $f; done").OK().Stderr, "overwrote 60 files")
		h.Contains(t, e.Inside("rm -rf .git").Stderr, "deleted a git repository")
	})
}

func TestHistoryCanBeOff(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Inside("echo x > one", "--no-history").OK()
		e.Opty("wait", e.Start("echo x > two", "--no-history")).OK()
		e.Config(`history = "off"`)
		e.Inside("echo x > three").OK()
		h.Contains(t, e.Opty("history").OK().Stderr, `history = "off"`)
		h.Contains(t, e.Opty("policy").OK().Stdout, "history    off")
		e.Opty("undo").Exits(1)
		h.Equal(t, exists(e, "~/.local/state/opencode-pty/history"), false)

		e.Config("")
		e.Inside("echo x > four").OK()
		e.Inside("echo x > five", "--no-history").OK()
		h.Equal(t, kinds(e), "session outside")
		e.Opty("undo").OK()
		h.Equal(t, e.Outside("echo *").OK().Stdout, "five one three two\n")

		for _, value := range []string{`"big"`, `"1K"`, "0", "false", `"-2G"`} {
			e.Config("history = " + value)
			h.Contains(t, e.Inside("true").Exits(125).Stderr, "config.toml:1: history: expected", `"off"`)
		}
	})
}

func TestOnlyCleanHistoryRemovesIt(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		shell := e.Shell()
		e.Inside("echo x > file; echo x > ~/.kept").OK()
		store := storeOf(e)
		h.Contains(t, e.Opty("clean", "--history").OK().Stderr, "removed the history of ~/code/app")
		h.Equal(t, len(entries(e)), 0)
		shell.Must("rm file")
		shell.Leave()
		e.Opty("undo", "1").OK()
		e.Opty("clean", "--history", "--all").OK()
		h.Equal(t, exists(e, store), false)
		h.Contains(t, e.Opty("clean", "--history").OK().Stderr, "no history")

		e.Inside("test -e ~/.kept && rm file").OK()
		e.Opty("clean").OK()
		e.Opty("undo").OK()
		h.Equal(t, e.Read("file"), "x\n")
	})
}

func TestTheStoreIsOutOfReach(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Write(".env", "secret\n")
		e.Config(`hide = [".env"]`)
		e.Inside("echo x > file").OK()
		store := storeOf(e)
		h.Equal(t, e.Outside("find "+store+"/.. -perm /077").OK().Stdout, "")
		e.Outside("cat " + store + "/packs/*").OK()
		e.Inside("cat " + store + "/packs/*").Fails()
		e.Inside("cat "+store+"/packs/* | grep secret", "--ro", e.Home+"/.local").Fails()
		e.Inside("true", "--rw", store).Exits(125)

		e.Outside("rm .env").OK()
		e.Opty("undo", entries(e)[0].id()).OK()
		h.Equal(t, e.Read(".env"), "secret\n")
	})
}
