package history

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestAShellsCommandsAreUndoneOneByOne(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Write("file", "one\n")
		shell := e.Spawn(e.Command("opty", "run", "--", "sh"))
		for i, line := range []string{"echo two >> file", "rm file"} {
			_, _ = fmt.Fprintln(shell.Stdin, line+"; echo done")
			shell.Line()
			h.Equal(t, awaitEntry(e, i+1).Quiet, true)
		}

		h.Contains(t, e.Opty("undo").Exits(1).Stderr, "may hold your own edits", "- bring back file", "give the ID: opty undo 2")
		e.Opty("undo", "--force").Exits(1)
		shown, status := onTerminal(e, "n\n", "undo")
		h.Contains(t, shown, "bring back file", "Undo it? [y/N]", "nothing was undone")
		h.Equal(t, status, 1)
		h.Equal(t, exists(e, "file"), false)

		_, status = onTerminal(e, "y\n", "undo")
		h.Equal(t, status, 0)
		h.Equal(t, e.Read("file"), "one\ntwo\n")
		e.Opty("undo", "1").OK()
		_, _ = fmt.Fprintln(shell.Stdin, "cat file; exit")
		h.Equal(t, shell.Finish().OK().Stdout, "one\n")
		h.Equal(t, kinds(e), "session session undo undo")
	})
}

func TestOverlappingSessionsShareAnEntry(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		server := e.Start("echo ready; read line; echo x > from-server")
		e.Opty("wait", server, "--for", "ready").OK()
		e.Write("edited", "by the user\n")
		e.Inside("rm edited").OK()
		e.Opty("send", server, `\n`).OK()
		e.Opty("wait", server).OK()

		list := entries(e)
		h.Equal(t, len(list), 3)
		h.Equal(t, list[2].Quiet, true)
		h.Equal(t, list[1].Quiet, false)
		h.Equal(t, strings.Join(list[1].Commands, "|"), "sh -c 'rm edited'|sh -c 'echo ready; read line; echo x > from-server'")
		e.Opty("undo", list[0].id()).OK()
		e.Opty("undo").OK()
		h.Equal(t, e.Outside("cat *").OK().Stdout, "by the user\n")
	})
}

func TestManyCommandsAtOnceCanAllBeUndone(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Outside("for i in $(seq 20); do echo $i > $i; done").OK()
		before := snapshot(e)
		e.Outside(`for i in $(seq 20); do opty run -- sh -c "mkdir d$i; mv $i d$i" & done; wait`).OK()
		for _, entry := range entries(e) {
			h.Equal(t, entry.Kind, "session")
			e.Opty("undo", entry.id()).OK()
		}
		before.isBack(e)
	})
}

func TestWhatTheHostChangedIsSavedFirst(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Inside("echo session > file").OK()
		for _, restart := range []bool{false, true} {
			if restart {
				e.Opty("shutdown").OK()
			}
			e.Outside("echo edit >> file; mkdir -p new/deep; date +%N > new/deep/file").OK()
			before := snapshot(e)
			e.Inside("rm -r *").OK()
			e.Opty("undo").OK()
			before.isBack(e)
		}
		h.Equal(t, kinds(e), "session outside session undo outside session undo")
	})
}

func TestAnOverflowLosesNothing(t *testing.T) {
	eachDir(t, func(t *testing.T, e *h.Env) {
		e.Outside("mkdir dir; touch a b dir/file").OK()
		e.Inside("true").OK()
		var limit int
		text, _ := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
		_, err := fmt.Sscan(string(text), &limit)
		h.Must(t, err)
		pid := supervisorPID(e)
		h.Must(t, syscall.Kill(pid, syscall.SIGSTOP))
		for i := range limit + 5000 {
			_ = os.Chmod(e.Path([]string{"a", "b"}[i%2]), 0o644)
		}
		e.Outside("echo unheard > dir/file; mkdir unheard").OK()
		h.Must(t, syscall.Kill(pid, syscall.SIGCONT))

		before := snapshot(e)
		e.Inside("echo x | tee dir/file unheard/file").OK()
		e.Opty("undo").OK()
		before.isBack(e)
	})
}

func TestTwoSupervisorsShareOneHistory(t *testing.T) {
	eachRepo(t, func(t *testing.T, e *h.Env) {
		other := e.At(".")
		other.Vars = append(other.Vars[:len(other.Vars):len(other.Vars)], "OPTY_SOCKET="+e.Dir+"/run/other.sock")
		t.Cleanup(func() { other.Opty("shutdown") })
		e.Outside("echo data/ > .gitignore; mkdir data; echo x > data/x").OK()
		before := snapshot(e)
		e.Inside("echo first > file").OK()
		other.Inside("rm .gitignore").OK()
		e.Inside("echo third > data/x").OK()
		h.Equal(t, kinds(e), "session session session")
		for _, through := range []*h.Env{other, e, other} {
			through.Opty("undo").OK()
		}
		before.isBack(e)
	})
}

func TestEveryKindOfClientHasAHistory(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Supervise()
	h.Equal(t, e.Dial().Start(e.Open("."), "echo x > by-start-frame").Finish().Status(), 0)
	e.Inside("echo x > by-private", "--private").OK()
	e.Inside("echo x > by-profile", "--profile", "browser").OK()
	h.Equal(t, kinds(e), "session session session")
}

func TestWithoutWatchesTheHistoryIsStillRight(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	e := h.New(t)
	e.Outside("for i in $(seq 300); do mkdir -p dirs/$i; echo $i > dirs/$i/file; done").OK()
	// The limit is the new user namespace's own.
	e.Write("~/limited", "#!/bin/sh\necho 100 > /proc/sys/user/max_inotify_watches && exec \"$@\"\n")
	supervisor := e.SuperviseWith(e.Command("unshare", "--user", "--map-root-user", e.Path("~/limited"), "opencode-pty-supervisor", "--socket", e.Socket))
	e.Inside("true").OK()
	// With none left, the history's watches make way for the guards of a new project.
	e.Outside(fmt.Sprintf("nsenter --user --target %d sh -c 'echo 50 > /proc/sys/user/max_inotify_watches' && git init -q ../other", supervisor.Process.Pid)).OK()
	e.At("../other").Inside("true").OK()
	e.Outside("sed -i s/$/host/ dirs/*/file").OK()
	before := snapshot(e)
	e.Inside("echo x | tee dirs/*/file").OK()
	h.Equal(t, entries(e)[0].Files, 300)
	e.Opty("undo").OK()
	before.isBack(e)

	e.Start("for f in dirs/29*/file; do echo x >> $f; done; read line")
	h.Equal(t, awaitEntry(e, 4).Files, 11)
}

// Hashing a terabyte of zeros takes far longer than a command waits, and no space.
func TestASlowFirstCheckpointShowsProgressAndLetsTheCommandRun(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	e.Config(`history = "4T"`)
	e.Outside("truncate -s 1T old; touch -d yesterday old; echo x > new").OK()
	shown, status := onTerminal(e, "", "run", "--timeout", "4s", "--", "echo", "ran")
	h.Equal(t, status, 0)
	h.Contains(t, shown, "saving the project for undo: 1 of 2 files", "has not saved all of the project yet (1 of 2 files)", "ran\r\n")
	h.Contains(t, e.Inside("true").OK().Stderr, "may not be fully undone")

	e.Opty("shutdown").OK()
	e.Outside("rm old new").OK()
	e.Opty("undo", entries(e)[0].id()).OK()
	h.Equal(t, e.Read("new"), "x\n")
}
