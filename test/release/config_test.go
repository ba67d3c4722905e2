package release

import (
	"fmt"
	"testing"
	"time"

	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

func keys(names ...string) []string { return offersOf("config", names...)[1:] }

var configScenarios = []scenario{
	{"limit keys", keys("memory", "pids", "cpus"), func(_ *testing.T, w *world) {
		for controller, limit := range map[string][3]string{"memory": {"memory", `"512MiB"`, "512M"}, "pids": {"pids", "77", "77"}, "cpu": {"cpus", "1.5", "1.5"}} {
			w.Config("[profile.bounded]\n" + limit[0] + " = " + limit[1])
			w.shows(limit[0], limit[2], "--profile", "bounded")
			w.honours(controller, "--profile", "bounded")
		}
	}},
	{"grace", keys("grace"), func(t *testing.T, w *world) {
		const grace = 1200 * time.Millisecond // longer than the default
		w.Config(fmt.Sprintf("grace = %q", grace))
		id := w.Start("trap '' TERM; echo up; exec sleep 1000")
		w.Opty("wait", id, "--for", "up").OK()
		began := time.Now()
		w.Opty("kill", id).OK()
		if took := time.Since(began); took < grace {
			t.Fatalf("the session was killed after %v", took)
		}
	}},
	{"path keys", keys("ro", "rw", "hide", "env"), func(t *testing.T, w *world) {
		w.Write("~/data/file", "data\n")
		w.Write("~/out/file", "")
		w.Write("sub/.env.local", "canary\n")
		w.Vars = append(w.Vars, "PASSED=passed")
		w.Config("ro = ['~/data']\nrw = ['~/out']\nhide = ['*/.env.*']\nenv = ['PASSED', 'SET=set']")
		const script = `echo more >>~/data/file; echo written >~/out/file; cat ~/data/file sub/.env.local; echo "$PASSED $SET"`
		h.Equal(t, w.Inside(script).OK().Stdout, "data\npassed set\n")
		h.Equal(t, w.Read("~/out/file"), "written\n")
	}},
	{"git keys", keys("git", "unprotect"), func(t *testing.T, w *world) {
		w.Outside("git init -q").OK()
		for i, c := range []struct{ config, reached string }{
			{`git = "read-only"`, ""},
			{`git = "commit"`, ".git/description\n"},
			{`unprotect = [".git/config"]`, ".git/config\n.git/description\n"},
		} {
			w.Config(c.config)
			w.Inside(fmt.Sprintf("echo '# mark %d' | tee -a .git/config .git/description; true", i)).OK()
			h.Equal(t, w.Outside(fmt.Sprintf("grep -l '# mark %d' .git/config .git/description", i)).Stdout, c.reached)
		}
	}},
	{"network keys", keys("allow", "add_hosts", "host_ports", "publish"), func(t *testing.T, w *world) {
		named, direct, published := loopback.Server(t), loopback.Server(t), loopback.FreePort(t)
		w.Config(fmt.Sprintf("allow = ['app.test:%s']\nadd_hosts = ['app.test:127.0.0.1']\nhost_ports = [%s]\npublish = [%s]", named, direct, published))
		w.startServer(published)
		h.Equal(t, w.Inside(fetch("app.test", named)+" && "+fetch("127.0.0.1", direct)).OK().Stdout, "hosthost")
		h.Equal(t, w.Outside(fetch("127.0.0.1", published)).OK().Stdout, "session")
	}},
	// No connection is made through the proxy: the supervisor would first ask the host's real resolver about the name.
	{"proxy", keys("proxy"), func(t *testing.T, w *world) {
		port := loopback.Server(t)
		for _, scheme := range []string{"http", "https", "socks5"} {
			w.Config(fmt.Sprintf("proxy = '%s://127.0.0.1:%s'", scheme, port))
			w.shows("proxy", scheme+"://127.0.0.1:"+port)
		}
	}},
	{"switches", keys("nested", "clipboard", "shell"), func(t *testing.T, w *world) {
		const nest, yank = "unshare --user true", `printf '\033]52;c;Y2FuYXJ5\007'`
		w.Inside(nest).Fails()
		h.Lacks(t, w.onTerminal("run", "sh", "-c", yank).succeeds(), "Y2FuYXJ5")
		h.Equal(t, w.policy().OpencodeShell, true)
		w.Config("nested = true\nclipboard = true\n[opencode]\nshell = false")
		w.Inside(nest).OK()
		h.Contains(t, w.onTerminal("run", "sh", "-c", yank).succeeds(), "\x1b]52;c;Y2FuYXJ5")
		h.Equal(t, w.policy().OpencodeShell, false)
	}},
	{"sections", keys("env"), func(t *testing.T, w *world) {
		w.Config("env = ['A=top', 'B=top', 'C=top']\n[profile.mine]\nenv = ['B=profile', 'C=profile']\n[project.'~/code/app']\nenv = ['C=project']")
		h.Equal(t, w.Inside("echo $A $B $C", "--profile", "mine").OK().Stdout, "top profile project\n")
		h.Equal(t, w.Inside("echo $A $B $C", "--project", w.otherProject()).OK().Stdout, "top top top\n")
	}},
}
