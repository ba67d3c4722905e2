package history

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
)

// unsavedWork has all that git cannot bring back.
const unsavedWork = `printf '.env\n*.log\nnode_modules/\n' > .gitignore && git add -A && git commit -qm ignore &&
	git switch -qc topic && echo topic > topic && git add -A && git commit -qm topic && git switch -q main &&
	echo stashed >> file && git stash -q && echo staged > staged && git add staged && echo edited >> file &&
	echo KEY=1 > .env && mkdir -p notes/empty && echo idea > notes/idea && ln -s ../file notes/link && chmod 600 .env && chmod 555 notes/empty`

func TestWhatGitDestroysComesBack(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(unsavedWork).OK()
		before := snapshot(e)
		for _, script := range []string{
			"git reset -q --hard HEAD~", "git clean -qfdx", "git stash clear", "git checkout -q -- .", "git commit -qam more",
			"git branch -qD topic && git reflog expire --expire=now --all && git gc -q --prune=now", "find . -mindepth 1 -delete; true",
		} {
			e.Inside(script).OK()
			h.Lacks(t, e.Opty("undo").OK().Stderr, "could not")
			before.isBack(e)
			h.Contains(t, e.Opty("review").OK().Stderr, "no changes are held")
		}
		e.Inside("git fsck --strict && git stash show && git log topic").OK()
	})
}

func TestADeletedProjectComesBack(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(unsavedWork).OK()
		before := snapshot(e)
		e.Inside("true").OK()
		home := e.At(e.Home)
		for _, restart := range []bool{false, true} {
			if restart {
				e.Opty("shutdown").OK()
			}
			home.Outside("chmod -R u+w code && rm -r code").OK()
			home.Opty("undo", "--project", e.Project, entries(home, "--project", e.Project)[0].id()).OK()
			before.isBack(e)
		}

		// From where the user stands, which is gone, or no longer in a work tree.
		e.Outside("cd notes && chmod u+w empty && opty run -- rm -r ../notes && opty undo").OK()
		e.Outside("rm -rf .git && cd notes && opty undo $(opty history --json | grep -m1 -o '[0-9][0-9]*') && chmod u-w empty").OK()
		before.isBack(e)
	})
}

func TestALinkedWorktreesRepositoryIsSaved(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("git branch other && git worktree add -q ../linked").OK()
		linked := e.At("../linked")
		before := snapshot(linked, e.Project)
		linked.Inside("echo two > file && git commit -qam two && git branch -qD other").OK()
		h.Contains(t, linked.Opty("diff").OK().Stdout, "code/app/.git/refs/heads/other")
		linked.Opty("undo").OK()
		before.isBack(linked, e.Project)
	})
}

func TestAWorktreeInABareRepository(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("git clone -q --bare . ../bare && cd ../bare && git worktree add -q main main && git worktree add -q other && echo one > main/yarn.lock").OK()
		tree := e.At("../bare/main")
		tree.Inside("true").OK()
		tree.Write("yarn.lock", "two\n")
		before := snapshot(tree, "..")
		tree.Inside("echo junk > yarn.lock && git add -A && git commit -qm junk").OK()
		tree.Opty("undo").OK()
		before.isBack(tree, "..")
	})
}

func TestWorkInAnotherWorktreeIsNotUndoneUnasked(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("git worktree add -q ../linked").OK()
		for _, pair := range [][2]*h.Env{{e, e.At("../linked")}, {e.At("../linked"), e}} {
			pair[0].Inside("git commit -q --allow-empty -m own").OK()
			h.Equal(t, entries(pair[0])[0].Quiet, false)
			job := e.Spawn(pair[0].Command("opty", "run", "sh", "-c", "echo ready; read line; echo x >> file"))
			job.Line()
			pair[1].Inside("git commit -q --allow-empty -m other").OK()
			h.Must(t, job.Stdin.Close())
			job.Finish().OK()
			h.Contains(t, pair[0].Opty("undo").Exits(1).Stderr, "give the ID")
		}
	})
}

func TestARefThatGitHasPackedIsAConflict(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("git gc -q").OK()
		e.Inside("echo two > file; git commit -qam two").OK()
		e.Outside("git pack-refs --all").OK()
		h.Contains(t, e.Opty("undo").Exits(1).Stderr, "- .git/refs/heads/main, by entry 2")
		h.Contains(t, e.Opty("undo", "--force").OK().Stderr, "did not undo .git/refs/heads/main")
	})
}

func TestWhatWasMovedOutOfAnIgnoredPlaceIsNotRemoved(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("printf 'out/\\ncache/\\n*.log\\n' > .gitignore; mkdir out cache; echo only | tee out/data cache/data; head -c 2000000 /dev/zero > big.log").OK()
		before := snapshot(e)
		e.Inside("git fsck").OK() // a birth within the same tick of the clock cannot be told from one during the command
		for _, script := range []string{"mv out results; mv big.log big.txt", "mkdir -p a/b; mv out a/b/cache"} {
			e.Inside(script).OK()
			h.Lacks(t, e.Opty("undo").OK().Stderr, "not")
			before.isBack(e)
		}
		e.Inside("mv out/data rescued; echo x > new; rm -r cache; mkdir fresh").OK()
		h.Contains(t, e.Opty("undo").OK().Stderr, "did not remove rescued, which came from", "could not bring back cache")
		h.Equal(t, e.Outside("echo *").OK().Stdout, "big.log file out rescued\n")
	})
}

func TestLaterCommitsKeepTheirObjects(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Inside("echo shared | git hash-object -w --stdin && echo x > note").OK()
		e.Outside("echo shared > shared && git add shared && git commit -qm shared").OK()
		e.Opty("undo").OK()
		h.Equal(t, e.Outside("git fsck && git show HEAD:shared").OK().Stdout, "shared\n")

		e.Outside("git branch topic $(git commit-tree -m unpushed HEAD^{tree})").OK()
		e.Inside("rm .git/refs/heads/topic .git/logs/refs/heads/topic").OK()
		e.Outside("git prune").OK()
		e.Opty("undo").OK()
		h.Equal(t, e.Outside("git fsck && git log --format=%s topic").OK().Stdout, "unpushed\n")
	})
}

func TestWhatIsLeftOutIsSaid(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside(`printf '*.log\nbuild/\nvendor/\n' > .gitignore; mkdir build vendor; echo x | tee build/x vendor/tracked vendor/other small.log
			head -c 2000000 /dev/zero | tee large.log tracked.log > large.txt; git add -f vendor/tracked tracked.log`).OK()
		e.Inside("rm -r *").OK()
		said := e.Opty("undo").OK().Stderr
		h.Contains(t, said, "could not bring back build, large.log, vendor/other: left out of the history, as ignored")
		h.Equal(t, e.Outside("echo * vendor/*").OK().Stdout, "file large.txt small.log tracked.log vendor vendor/tracked\n")

		e.Inside("mkdir build && echo x > build/x && echo x > new").OK()
		h.Contains(t, e.Opty("history").OK().Stderr, "left out, as ignored: build")
		h.Contains(t, e.Opty("undo").OK().Stderr, "did not remove build")
		e.Inside("rm -r build").OK()
		h.Contains(t, e.Opty("undo").Exits(1).Stderr, "nothing of entry", "could not bring back build")
	})
}

func TestWithoutGitATableStandsForTheRules(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Outside(`mkdir -p web/node_modules out fake src; echo x | tee web/node_modules/x out/x src/x fake/CACHEDIR.TAG
			echo 'Signature: 8a477f597d28d172789f06886806bc55' > out/CACHEDIR.TAG`).OK()
		e.Inside("rm -r *").OK()
		h.Contains(t, e.Opty("undo").OK().Stderr, "could not bring back out, web/node_modules:")
		h.Equal(t, e.Outside("echo */*").OK().Stdout, "fake/CACHEDIR.TAG src/x\n")
	})
}

func TestIgnoringAFileDoesNotTakeItOutOfTheHistory(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("mkdir -p work/deep; echo x > work/deep/x; head -c 2000000 /dev/urandom > large").OK()
		e.Inside("echo '*' > .gitignore").OK()
		e.Inside("echo more | tee -a large work/deep/x").OK()
		before := snapshot(e)
		for range 2 { // what has come back is covered too
			e.Inside("rm -r work large").OK()
			e.Opty("undo").OK()
			before.isBack(e)
			e.Opty("shutdown").OK()
		}
	})
}

func TestUnignoringADirectoryDoesNotMakeItTheCommands(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("echo data/ > .gitignore; mkdir data; echo mine > data/x").OK()
		before := snapshot(e)
		e.Inside("rm .gitignore").OK()
		e.Inside("echo changed > data/x").OK()
		e.Opty("undo").OK()
		e.Opty("undo").OK()
		before.isBack(e)
	})
}

func TestChangesWithoutTheUsualEventsAreSeen(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Outside("mkdir a; echo one > a/file; echo two > same; echo three > mapped; echo four > linked; ln linked ../elsewhere").OK()
		e.Inside("true").OK()
		e.Outside("echo host >> ../elsewhere").OK()
		file, err := os.OpenFile(e.Path("mapped"), os.O_RDWR, 0)
		h.Must(t, err)
		mapped, err := unix.Mmap(int(file.Fd()), 0, 5, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		h.Must(t, err)
		copy(mapped, "THREE")
		h.Must(t, unix.Munmap(mapped))
		h.Must(t, file.Close())

		before := snapshot(e)
		for _, script := range []string{
			"rm linked mapped", "ln a/file other && echo more >> other && rm -f same", "cp -p same /tmp/was && echo TWO > same && touch -r /tmp/was same",
			"mv a b && echo more >> b/file && mkdir a && echo new > a/file", "mkdir -p x/y/z && echo deep > x/y/z/file", "chmod 0 a same", "chmod 500 .",
		} {
			e.Inside(script).OK()
			e.Opty("undo").OK()
			before.isBack(e)
		}
	})
}

func TestWhatAnUnreadableDirectoryHidIsSaid(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.NewAs(t, h.Ordinary)
	e.Write("dir/file", "x\n")
	before := snapshot(e)
	e.Inside("rm dir/file; chmod 0 dir").OK()
	h.Contains(t, e.Opty("history").OK().Stderr, "left out, as unreadable: dir")
	h.Contains(t, e.Opty("undo").OK().Stderr, "could not be seen until now: dir/file", "opty undo 2 -- PATH")
	e.Opty("undo", "2", "--", "dir/file").OK()
	before.isBack(e)
}

func TestUndoFollowsNoLink(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Outside("mkdir dir ../outside; echo mine | tee dir/a dir/b c; echo canary | tee ../outside/a ../outside/c").OK()
		before := snapshot(e, "../outside")
		e.Inside("rm dir/a; echo x > c").OK()
		e.Inside("rm -r dir c; ln -s ../outside dir; ln -s ../outside/c c; ln -s ../outside/c .opty-undo").OK()
		h.Contains(t, e.Opty("undo", "1").Exits(1).Stderr, "- c, by entry 2", "- dir, by entry 2")
		e.Opty("undo", "1", "--force").OK()
		e.Opty("undo", "2", "--", "dir/b").OK()
		before.isBack(e, "../outside")
	})
}

func TestAProjectInARepositoryFollowsItsRules(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		e.Outside("echo generated/ > .gitignore; mkdir -p part/generated part/build; echo x | tee part/generated/x part/build/x").OK()
		e.At("part").Inside("rm -r *", "--project", ".").OK()
		h.Contains(t, e.Opty("undo", "--project", "part").OK().Stderr, "could not bring back generated:")
		h.Equal(t, e.Read("part/build/x"), "x\n")
	})
}
