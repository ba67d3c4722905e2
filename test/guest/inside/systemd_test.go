//go:build guest

package inside

import (
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/harness"
)

const serviceCgroup = cgroups + "/opencode.slice/opencode-pty.slice/" + service

func showJournal(t *testing.T) {
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(sh(t, "journalctl -n 30 -o cat | cut -c 1-400"))
		}
	})
}

func listens(path string) bool {
	fd, err := socket.Connect(path)
	_ = unix.Close(fd)
	return err == nil
}

func TestSystemUnit(t *testing.T) {
	showJournal(t)
	root := asRoot(t)
	root.Write("/usr/lib/modules/stock", "") // for ProtectKernelModules= to cover
	harness.Contains(t, root.Opty("setup", "service", "--system", "--user", "root").Exits(125).Stderr, "not root")
	harness.Equal(t, sh(t, "systemctl show -P User "+service), "opencode")
	// With the units installed, only the drop-in is written.
	harness.Equal(t, strings.Count(root.Opty("setup", "service", "--system", "--user", "tester").OK().Stderr, "wrote"), 1)
	t.Cleanup(func() {
		root.Opty("setup", "service", "--system", "--remove").OK()
		harness.Equal(t, sh(t, "find /etc/systemd/system /run -name '*opencode-pty*' ! -name '*.slice'"), "")
	})
	mainPID := sh(t, "systemctl show -P MainPID "+service)
	harness.Contains(t, read(t, "/proc/"+mainPID+"/status"), "Uid:\t1000\t1000\t1000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1")
	harness.Contains(t, read(t, "/proc/"+mainPID+"/cgroup"), service+"/opty-", "/supervisor")
	harness.Equal(t, sh(t, "stat -c '%a %U' "+socket.System), "600 tester")

	sh(t, "systemctl daemon-reload") // must not take the controllers back
	harness.Equal(t, read(t, cgroups+"/opencode.slice/cpu.weight")+" "+read(t, cgroups+"/system.slice/cpu.weight"), "50 100")
	checkLimits(t, serviceCgroup)
	t.Run("the hardening leaves sessions working", checkHardening)
	t.Run("the limit for all sessions spares the service", func(t *testing.T) {
		harness.Contains(t, asTester(t).Inside("tail /dev/zero", "--memory", "8G").Exits(137).Stderr, "all sessions together")
	})
	t.Run("a host cache is overlaid", func(t *testing.T) {
		e := asTester(t)
		e.Write("~/.cache/pip/wheel", "host\n")
		r := e.Inside("cd ~/.cache/pip && echo mine >>wheel && cat wheel").OK()
		harness.Equal(t, r.Stdout+r.Stderr, "host\nmine\n")
		harness.Equal(t, e.Read("~/.cache/pip/wheel"), "host\n")
	})
	harness.Equal(t, sh(t, "systemctl show -P MainPID "+service), mainPID)
	harness.Contains(t, sh(t, "journalctl --sync; journalctl -o cat -u "+service), `"result":"oom-kill"`, `"peakMemoryBytes":`)

	t.Run("SIGKILL", func(t *testing.T) {
		checkKill(t, serviceCgroup, number(t, mainPID), func() { eventually(t, "it restarts", func() bool { return listens(socket.System) }) })
	})
	t.Run("stopping sends the exits, and nothing stands in", func(t *testing.T) {
		e := asTester(t)
		job := e.Spawn(e.Command("opty", "run", "--", "sh", "-c", `trap "exit 3" TERM; echo up; sleep 1000 & wait`))
		job.Line()
		sh(t, "systemctl stop "+service)
		job.Finish().Exits(3)
		harness.Equal(t, sh(t, "systemctl show -P Result "+service), "success")
		harness.Contains(t, e.Inside("true").Exits(125).Stderr, "systemctl start")
	})
	t.Run("pinned to a unit's main process", checkShippedPin)
}

func checkHardening(t *testing.T) {
	e := asTester(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	defer listener.Close()
	go func() {
		if conn, err := listener.Accept(); err == nil {
			_, _ = conn.Write([]byte("relayed"))
			_ = conn.Close()
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	harness.Equal(t, e.Inside("bash -c 'cat </dev/tcp/127.0.0.1/"+port+"'", "--host-port", port).OK().Stdout, "relayed")
	e.Inside("unshare --user --net true && setarch -R true && ip address", "--profile", "browser").OK()
}

// The main process waits for its own PID file, tries as a child, then as itself.
const clientUnit = `[Service]
User=tester
UMask=0077
WorkingDirectory=/home/tester/app
ExecStart=/bin/sh -c 'until test -s /run/opencode-v2.main-pid; do sleep 0.1; done; opty run -- true 2>child; exec opty run -- echo admitted >main 2>&1'
`

func checkShippedPin(t *testing.T) {
	root, e := asRoot(t), asTester(t)
	root.Write("/etc/systemd/system/opencode-v2.service", clientUnit)
	root.Opty("setup", "service", "--system", "--user", "tester", "--client-unit", "opencode-v2.service", "--main-process").OK()
	sh(t, "systemctl start opencode-v2.service")
	eventually(t, "the client has ended", func() bool {
		_, err := os.Stat("/run/opencode-v2.main-pid")
		return err != nil
	})
	harness.Contains(t, e.Read("child"), "is not the main process")
	harness.Equal(t, e.Read("main"), "admitted\n")
	harness.Contains(t, e.Opty("doctor").Exits(1).Stdout, "serves only opencode-v2.service", "pinned")
}

// The guest has neither logind nor a PAM configuration.
const userManager = `[Service]
PAMName=
Environment=XDG_RUNTIME_DIR=/run/user/%i
`

func TestUserUnit(t *testing.T) {
	showJournal(t)
	asRoot(t).Write("/etc/systemd/system/user@.service.d/guest.conf", userManager)
	asRoot(t).Write("/etc/systemd/system/user-runtime-dir@.service.d/guest.conf", "[Service]\nExecStart=\nExecStart=install -d -m 700 -o %i /run/user/%i\nExecStop=\n")
	// Without the packaged units, as after unpacking the tarball.
	sh(t, "rm -r /usr/lib/systemd/user/opencode* /usr/lib/systemd/user-*generators; systemctl start user@1000.service")
	t.Cleanup(func() { sh(t, "systemctl stop user@1000.service") })
	e := asTester(t, "XDG_RUNTIME_DIR=/run/user/1000", "XDG_STATE_HOME=/home/tester/100% state")

	id := e.Start("sleep 1000")
	harness.Contains(t, e.Opty("doctor").OK().Stdout, "started on demand", "not delegated", "opty setup service")
	harness.Contains(t, e.Opty("setup", "service").Exits(125).Stderr, "sessions are running")
	e.Opty("kill", id).OK()

	harness.Contains(t, e.Opty("setup", "service").OK().Stderr, "their limits are enforced")
	harness.Contains(t, e.Inside("tail /dev/zero", "--memory", "16M").Exits(137).Stderr, "memory limit of 16M")
	e.Opty("shutdown").OK()
	harness.Contains(t, e.Opty("doctor").OK().Stdout, "a service", "limits are enforced")
	harness.Equal(t, sh(t, "cat "+cgroups+"/user.slice/*/user@1000.service/opencode.slice/cpu.weight"), "50")
	harness.Contains(t, sh(t, `cat /proc/$(cat `+cgroups+`/user.slice/*/user@1000.service/opencode.slice/*/*/opty-*/supervisor/cgroup.procs | head -n 1)/environ`), "/home/tester/100% state")

	e.Opty("setup", "service", "--remove").OK()
	harness.Equal(t, sh(t, "find /home/tester/.config/systemd ! -type d"), "")
	harness.Equal(t, listens("/run/user/1000/opencode-pty/supervisor.sock"), false)
}
