package release

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"opencode-pty-supervisor/cgroup"
	h "opencode-pty-supervisor/test/harness"
)

var supervisorScenarios = []scenario{
	{"socket and session limit", offersOf(supervisor, "--socket", "--max-sessions"), func(t *testing.T, w *world) {
		w.Socket = w.Dir + "/run/another.sock"
		w.Supervise("--max-sessions", "1")
		w.Vars = append(w.Vars, "OPTY_SOCKET="+w.Socket)
		w.Start("exec sleep 1000")
		h.Contains(t, w.Inside("true").Exits(125).Stderr, "session limit reached")
	}},
	{"on demand", offersOf(supervisor, "--on-demand"), func(t *testing.T, w *world) {
		reader, writer, err := os.Pipe()
		h.Must(t, err)
		defer reader.Close()
		cmd := w.Command(supervisor, "--on-demand")
		cmd.Stderr = writer
		h.Must(t, cmd.Start())
		h.Must(t, writer.Close())
		said, _ := reader.Read(make([]byte, 1)) // stderr ends once it listens
		h.Equal(t, said, 0)
		w.Inside("true").OK()
		h.Contains(t, w.Log(), `"msg":"listening"`)
		w.Opty("shutdown").OK()
		h.Must(t, cmd.Wait())
	}},
	{"required limits", offersOf(supervisor, "--require-limits"), func(t *testing.T, w *world) {
		enforced := w.enforces("memory") && w.enforces("pids")
		w.Opty("shutdown").OK()
		if enforced {
			w.Supervise("--require-limits")
			w.Inside("true", "--memory", "512M").OK()
			return
		}
		refusal := w.Exec(w.Command(supervisor, "--require-limits")).Exits(1).Stderr
		h.Contains(t, refusal, "--require-limits")
		h.Lacks(t, refusal, "unknown flag")
	}},
	{"pins", offersOf(supervisor, "--client-unit", "--client-pidfile"), func(t *testing.T, w *world) {
		s := w.Supervise("--client-unit", "opty-test-absent.service")
		h.Contains(t, w.Inside("true").Exits(125).Stderr, "opty-test-absent.service")
		s.Stop(syscall.SIGTERM)

		pidFile := w.Write(w.Dir+"/client.pid", strconv.Itoa(os.Getpid()))
		w.Supervise("--client-pidfile", pidFile)
		h.Contains(t, w.Inside("true").Exits(125).Stderr, pidFile)
		if w.UID == 0 { // only root's file admits anyone
			h.Contains(t, w.Dial().Start(w.Open("."), "echo admitted").Finish().Output, "admitted")
		}
	}},
	{"user and cgroup", offersOf(supervisor, "--user", "--cgroup"), func(t *testing.T, w *world) {
		if w.UID != 0 {
			h.Contains(t, w.Exec(w.Command(supervisor, "--user", "root")).Exits(1).Stderr, "only root")
			h.Lacks(t, w.Exec(w.Command(supervisor, "--cgroup", w.Project)).Exits(1).Stderr, "unknown flag")
			return
		}
		given := ownCgroup(t) + "/given"
		served := &world{Env: h.NewAs(t, h.Ordinary), bin: w.bin}
		// The account exists only in the supervisor's own mount namespace.
		passwd := w.Write("passwd", fmt.Sprintf("served:x:%d:%[1]d::%s:/bin/sh\n", h.Ordinary, served.Home))
		argv := w.program(supervisor, "--user", "served", "--cgroup", given, "--socket", served.Socket)
		cmd := w.Env.Command(append([]string{"sh", "-c", `mount --bind "$0" /etc/passwd && exec "$@"`, passwd}, argv...)...)
		cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNS
		served.SuperviseWith(cmd)

		served.Opty("wait", served.Start("touch made; echo up; exec sleep 1000"), "--for", "up").OK()
		h.Equal(t, served.Outside("stat -c %u made").OK().Stdout, fmt.Sprintln(h.Ordinary))
		h.Contains(t, w.Exec(w.Env.Command("find", given, "-type", "d")).OK().Stdout, "/opencode-pty-")
	}},
}

func ownCgroup(t *testing.T) string {
	dir, err := cgroup.CurrentDir()
	if err == nil {
		dir, err = os.MkdirTemp(dir, "opty-test-")
	}
	if err != nil {
		h.Skip(t, "this needs a writable cgroup v2 hierarchy: %v", err)
	}
	t.Cleanup(func() { h.Must(t, exec.Command("find", dir, "-type", "d", "-delete").Run()) })
	h.Must(t, os.Chmod(dir, 0o755))
	return dir
}
