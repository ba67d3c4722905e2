//go:build guest && hosts

package inside

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/harness"
)

// TestHostRunit follows the directions at the top of the shipped script.
func TestHostRunit(t *testing.T) {
	const dir = "/etc/sv/opencode-pty"
	root, e := asRoot(t), asTester(t)
	root.Write(dir+"/conf", "OPTY_USER=tester\n")
	root.Write(dir+"/log/run", "#!/bin/sh\nexec svlogd .\n")
	sh(t, "cp /usr/share/opencode-pty/runit.run "+dir+"/run")
	runsv := root.Command("runsv", dir)
	runsv.Cancel, runsv.WaitDelay = nil, 0 // it outlasts the patience for one command
	harness.Must(t, runsv.Start())
	t.Cleanup(func() {
		_, _ = runsv.Process.Signal(syscall.SIGTERM), runsv.Wait()
		_ = os.RemoveAll("/run/opencode-pty")
	})
	awaitSocket := func() { eventually(t, "it listens", func() bool { return listens(socket.System) }) }
	awaitSocket()

	harness.Contains(t, e.Opty("doctor", "--json").OK().Stdout, `"verdict": "bounded"`)
	harness.Contains(t, e.Inside("tail /dev/zero", "--memory", "16M").Exits(137).Stderr, "memory limit of 16M")
	checkKill(t, standaloneCgroup, number(t, read(t, dir+"/supervise/pid")), awaitSocket)

	job := e.Spawn(e.Command("opty", "run", "--", "sh", "-c", `trap "exit 3" TERM; echo up; sleep 1000 & wait`))
	job.Line()
	sh(t, "sv -w 60 down "+dir)
	job.Finish().Exits(3)
	eventually(t, "svlogd has the last line", func() bool { return strings.Contains(read(t, dir+"/log/current"), `"msg":"stopped"`) })
	e.Inside("true").Exits(125) // no supervisor without limits stands in
	sh(t, "sv -w 60 up "+dir)
	awaitSocket()
	e.Inside("true", "--pids", "9").OK()
}

// TestHostRPM replaces the guest's copy of opty with the package, and then puts it back.
func TestHostRPM(t *testing.T) {
	showJournal(t)
	const files = "find /usr -name '*opty*' -o -name 'opencode*'"
	sh(t, "cd /payload/root && find usr ! -type d | (cd / && xargs rm) && rm -r /usr/share/opencode-pty")
	t.Cleanup(func() { sh(t, "cp -a /payload/root/usr /") })
	harness.Equal(t, sh(t, files), "")

	sh(t, "rpm --install /payload/opty-1.2.3-1.x86_64.rpm && rpm --verify opty")
	e := asTester(t)
	harness.Contains(t, e.Opty("--version").OK().Stdout, "v1.2.3")
	harness.Equal(t, strings.Count(sh(t, "opty setup service --system --user tester 2>&1"), "wrote"), 1) // the drop-in
	harness.Contains(t, e.Opty("doctor", "--json").OK().Stdout, `"verdict": "bounded"`)
	harness.Equal(t, e.Inside("echo made >from-rpm && cat /proc/sys/kernel/hostname").OK().Stdout, "opty\n")
	harness.Equal(t, e.Read("from-rpm"), "made\n")

	sh(t, "opty setup service --system --remove && rpm --erase opty")
	harness.Equal(t, sh(t, files), "")
}

// Debian's kernel lacks Ubuntu's restriction, so this cannot show that the profile lifts it.
func TestHostAppArmor(t *testing.T) {
	const profile = "/etc/apparmor.d/opencode-pty"
	label := func(t *testing.T) string {
		e := harness.NewAs(t, tester)
		e.Opty("doctor").OK()
		return e.Inside("cat /proc/self/attr/apparmor/current").OK().Stdout
	}
	t.Run("without the profile", func(t *testing.T) { harness.Equal(t, label(t), "unconfined\n") })
	sh(t, "opty setup apparmor >"+profile+" && apparmor_parser -r "+profile)
	t.Cleanup(func() { sh(t, "apparmor_parser -R "+profile) })
	t.Run("with it", func(t *testing.T) { harness.Equal(t, label(t), "opencode-pty (unconfined)\n") })
}

// TestHostCPUWeight lets a session and another service compete for one processor.
func TestHostCPUWeight(t *testing.T) {
	const spin = "taskset -c 0 sh -c 'echo up; while :; do :; done'"
	root, e := asRoot(t), asTester(t)
	root.Opty("setup", "service", "--system", "--user", "tester").OK()
	t.Cleanup(func() { root.Opty("setup", "service", "--system", "--remove").OK() })
	e.Opty("wait", e.Start(spin), "--for", "up").OK()
	root.Spawn(root.Command("sh", "-c", "exec "+spin)).Line()

	used := func(slice string) int { return number(t, strings.Fields(read(t, cgroups+"/"+slice+"/cpu.stat"))[1]) }
	// share is the session's time as a percentage of the rival's, over three seconds of the rival's.
	share := func() int {
		session, rival := used("opencode.slice"), used("system.slice")
		eventually(t, "the rival has run", func() bool { return used("system.slice") > rival+3e6 })
		return 100 * (used("opencode.slice") - session) / (used("system.slice") - rival)
	}
	shipped := share()
	set(t, cgroups+"/opencode.slice/cpu.weight", "100")
	innerOnly := share()
	t.Logf("the session got %d%% of its rival's time, and %d%% with a weight on opencode-pty.slice alone", shipped, innerOnly)
	if shipped > 65 || innerOnly < 75 {
		t.Fatal("want about 50% and 100%")
	}
}
