package release

import (
	"slices"
	"testing"

	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

// launchFlags returns flags as offers of the three commands that share them.
func launchFlags(flags ...string) []string {
	return slices.Concat(offersOf("opty run", flags...), offersOf("opty start", flags...), offersOf("opty policy", flags...))
}

// prints runs a script under `opty run` and under `opty start`, and expects one line of each.
func (w *world) prints(line, script string, flags ...string) {
	w.T.Helper()
	h.Equal(w.T, w.Inside(script, flags...).OK().Stdout, line+"\n")
	id := w.Start(script, flags...)
	w.Opty("wait", id).OK()
	h.Equal(w.T, w.Opty("read", id).OK().Stdout, line+"\n")
}

// honours expects a session to start if its limit can be enforced, and to be
// refused if not. The guests test the enforcement itself.
func (w *world) honours(controller string, flags ...string) {
	w.T.Helper()
	enforced := w.enforces(controller)
	for _, command := range []string{"run", "start"} {
		if result := w.Opty(shellArgs(command, "true", flags)...); enforced {
			result.OK()
		} else {
			h.Contains(w.T, result.Exits(125).Stderr, controller+" limit")
		}
	}
}

var launchScenarios = []scenario{
	{"streams and statuses", offersOf("opty run"), func(t *testing.T, w *world) {
		job := w.Spawn(w.Command("opty", "run", "sh", "-c", "cat; echo err >&2; exit 7"))
		_, _ = job.Stdin.Write([]byte("in\x00\xff\n"))
		h.Must(t, job.Stdin.Close())
		result := job.Finish().Exits(7)
		h.Equal(t, result.Stdout, "in\x00\xff\n")
		h.Contains(t, result.Stderr, "err\n")
		w.Inside("kill -TERM $$").Exits(143)
		w.Opty("run", "--", w.Write("plain", "")).Exits(126)
		w.Opty("run", "--", "no-such-command").Exits(127)
		w.Vars = append(w.Vars, "SHELL="+w.Write("shell", "#!/bin/sh\necho my shell\n"))
		h.Equal(t, w.Opty("run").OK().Stdout, "my shell\n")
	}},
	{"timeout", launchFlags("--timeout"), func(_ *testing.T, w *world) {
		w.Inside("exec sleep 1000", "--timeout", "20ms").Exits(124)
		w.Opty("wait", w.Start("exec sleep 1000", "--timeout", "0.02")).Exits(124)
		w.shows("project", w.Project, "--timeout", "30s")
	}},
	{"limits", launchFlags("--memory", "--pids", "--cpus"), func(_ *testing.T, w *world) {
		for controller, limit := range map[string][2]string{"memory": {"memory", "512M"}, "pids": {"pids", "77"}, "cpu": {"cpus", "1.5"}} {
			w.shows(limit[0], limit[1], "--"+limit[0], limit[1])
			w.honours(controller, "--"+limit[0], limit[1])
		}
	}},
	{"directories", launchFlags("--project", "--workdir"), func(_ *testing.T, w *world) {
		other := w.otherProject()
		w.prints("the other project", "cat marker", "--project", other)
		w.shows("project", other, "--project", other)
		w.Write("sub/file", "")
		w.prints(w.Path("sub"), "pwd", "--workdir", "sub")
		w.shows("project", other, "--workdir", other)
	}},
	{"homes", launchFlags("--profile", "--private"), func(_ *testing.T, w *world) {
		w.Inside("echo usual >~/note").OK()
		w.Inside("echo browser >~/note", "--profile", "browser").OK()
		w.prints("browser", "cat ~/note", "--profile", "browser")
		w.prints("empty", "test -e ~/note || echo empty; echo private >~/note", "--private")
		w.prints("usual", "cat ~/note")
		w.shows("nested", "true", "--profile", "browser")
		w.shows("project", w.Project, "--private")
	}},
	{"paths", launchFlags("--ro", "--rw"), func(t *testing.T, w *world) {
		w.Write("~/data/file", "data\n")
		data := w.Path("~/data")
		w.Inside("cat ~/data/file").Fails()
		w.prints("data", "cat ~/data/file; (echo more >>~/data/file) 2>/dev/null; true", "--ro", data)
		h.Equal(t, w.Read("~/data/file"), "data\n")
		w.prints("done", "echo more >>~/data/file && echo done", "--rw", data)
		h.Equal(t, w.Read("~/data/file"), "data\nmore\nmore\n")
		w.shows("ro", "~/data", "--ro", data)
		w.shows("rw", "~/data", "--rw", data)
	}},
	{"variables", launchFlags("-e", "--env"), func(t *testing.T, w *world) {
		w.Vars = append(w.Vars, "PASSED=passed", "KEPT=kept")
		for _, flag := range []string{"-e", "--env"} {
			w.prints("passed set .", `echo "$PASSED $SET $KEPT."`, flag, "PASSED", flag, "SET=set")
			h.Contains(t, w.Opty("policy", flag, "CHOSEN=set").OK().Stdout, "CHOSEN")
		}
	}},
	{"outbound", launchFlags("--allow", "--add-host", "--host-port"), func(t *testing.T, w *world) {
		port := loopback.Server(t)
		w.Inside(fetch("127.0.0.1", port)).Fails()
		w.Inside(fetch("app.test", port), "--add-host", "app.test:127.0.0.1").Fails()
		flags := []string{"--allow", "app.test:" + port, "--add-host", "app.test:127.0.0.1"}
		w.prints("host", fetch("app.test", port)+" && echo", flags...)
		w.shows("allow", "app.test:"+port, flags...)
		w.shows("add-host", "app.test:127.0.0.1", flags...)
		w.prints("host", fetch("127.0.0.1", port)+" && echo", "--host-port", port)
		w.shows("host-port", port, "--host-port", port)
	}},
	{"inbound", launchFlags("--publish"), func(t *testing.T, w *world) {
		port := loopback.FreePort(t)
		w.startServer(port, "--publish", port)
		h.Equal(t, w.Outside(fetch("127.0.0.1", port)).OK().Stdout, "session")
		port = loopback.FreePort(t)
		h.Equal(t, w.Spawn(w.Command("opty", "run", "--publish", port, "sh", "-c", serve(port))).Line(), "listening")
		h.Equal(t, w.Outside(fetch("127.0.0.1", port)).OK().Stdout, "session")
		w.shows("publish", port, "--publish", port)
	}},
	{"terminal or pipes", launchFlags("--tty", "--no-tty"), func(t *testing.T, w *world) {
		const probe = "test -t 1 && echo terminal || echo pipe"
		h.Equal(t, w.Inside(probe).OK().Stdout, "pipe\n")
		h.Contains(t, w.Inside(probe, "--tty").OK().Stdout, "terminal")
		w.onTerminal(shellArgs("run", probe, nil)...).await("terminal").succeeds()
		w.onTerminal(shellArgs("run", probe, []string{"--no-tty"})...).await("pipe").succeeds()
		w.Opty("wait", w.Start(probe, "--tty"), "--for", "terminal").OK()
		// A background session always has a terminal.
		h.Lacks(t, w.Opty("start", "--no-tty", "true").Exits(125).Stderr, "unknown flag")
		w.shows("project", w.Project, "--tty")
		w.shows("project", w.Project, "--no-tty")
	}},
	{"an agent's token", offersOf("opty run", "--host"), func(t *testing.T, w *world) {
		w.Supervise()
		agent, token := w.registerAgent("{}")
		job := w.Spawn(w.Command("opty", "run", "--host", token, "sh", "-c", "echo up; exec sleep 1000"))
		h.Equal(t, job.Line(), "up")
		h.Must(t, agent.Stdin.Close())
		job.Finish().Exits(143)
		w.Inside("true", "--host", token).Exits(125)
	}},
}
