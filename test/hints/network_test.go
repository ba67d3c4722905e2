package hints

import (
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

func TestABlockedNameIsHintedOnceWhateverTheStatus(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		const hint = "opty: blocked a lookup of x.test; to allow it, run: opty allow x.test\n"
		h.Equal(t, said(e.Inside("curl -s https://x.test 2>&1 | tail; curl -s https://x.test | tail").OK()), hint)
		h.Equal(t, said(e.Inside("curl -s https://x.test | tail").OK()), "")
		h.Equal(t, said(e.Inside("curl -s https://x.test").Fails()), hint)
		h.Contains(t, e.Log(), "blocked a lookup of x.test")
		h.Contains(t, said(e.Inside("curl -s y.test:8080", "--profile", "browser")), "opty allow y.test:8080 --profile browser")
	})
}

func TestAHintGoesOnlyToItsCause(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		port := loopback.Server(t)
		bystander := e.Spawn(e.Command("opty", "run", "sh", "-c", "echo ready; read line; exit 1"))
		bystander.Line()
		e.Write("fetch", "#!/bin/sh\necho url=x.test | curl -sK-; echo url=localhost:"+port+" | curl -sSK-\n")
		h.Contains(t, said(e.Inside("./fetch")), "opty allow x.test", "--host-port "+port)
		h.Contains(t, e.Opty("wait", e.Start("./fetch")).Stderr, "opty allow x.test", "--host-port "+port)
		h.Must(t, bystander.Stdin.Close())
		h.Equal(t, bystander.Finish().Exits(1).Stderr, "")
	})
}

func TestARefusedPortIsExplained(t *testing.T) {
	h.Need(t, "ssh", "openssh-client")
	eachUser(t, func(t *testing.T, e *h.Env) {
		h.Contains(t, said(e.Inside("ssh -p 2222 git.test").Fails()), "opty allow git.test:2222\n")
		h.Contains(t, said(e.Inside("ssh -qp 2222 git.test", "--allow", "git.test").Fails()), "not this port; to allow it, run: opty allow git.test:2222\n")

		port := loopback.Server(t)
		h.Equal(t, e.Outside("curl -s localhost:"+port).OK().Stdout, "host")
		hint := said(e.Inside("curl -s localhost:" + port).Fails())
		h.Contains(t, hint, "blocked localhost:"+port, "--host-port "+port)
		h.Equal(t, strings.Count(hint, "\n"), 1)
		h.Equal(t, e.Inside("curl -s localhost:"+port, "--host-port", port).OK().Stdout, "host")
		// Nothing serves this port outside either, so the sandbox is not the reason.
		h.Equal(t, said(e.Inside("curl -sS localhost:1").Fails()), "")
		h.Contains(t, said(e.Inside("curl -sS 192.0.2.1:8080").Fails()), "--add-host NAME:192.0.2.1 --allow NAME:8080")
	})
}

func TestHintsComeWhileASessionRuns(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		e.Write("~/notes", "")
		const script = "curl -s x.test; cat ~/notes; echo done; read line; exit 1"
		job := e.Spawn(e.Command("sh", "-c", `exec opty run sh -c "$0" 2>&1`, script))
		for seen := ""; !strings.Contains(seen, "opty allow x.test") || !strings.Contains(seen, "--ro ~/notes"); {
			seen += job.Line()
		}
		h.Must(t, job.Stdin.Close())
		h.Lacks(t, job.Finish().Exits(1).Stdout, "opty:")

		id := e.Start(script)
		h.Contains(t, e.Opty("wait", id, "--for", "done").OK().Stderr, "opty allow x.test", "--ro ~/notes")
		h.Equal(t, e.Opty("read", id).OK().Stderr, "")
		h.Contains(t, e.Opty("ls", "--json").OK().Stdout, "opty allow x.test")
	})
}

func TestALoopbackNameOfTheHostsResolves(t *testing.T) {
	t.Parallel()
	h.NeedRoot(t)
	h.Need(t, "/usr/bin/python3", "python3")
	e := h.New(t)
	hosts := e.Write("~/hosts", "127.0.0.1 localhost shop.test\n192.0.2.1 far.test\n")
	e.SuperviseWith(e.Command("unshare", "--mount", "sh", "-c", `mount --bind "$0" /etc/hosts && exec "$@"`, hosts, "opencode-pty-supervisor", "--socket", e.Socket))
	e.Write("index.html", "session")
	e.Opty("wait", e.Start("exec /usr/bin/python3 -u -m http.server --bind 127.0.0.1 8000"), "--for", "Serving").OK()
	h.Equal(t, e.Inside("curl -sS shop.test:8000").OK().Stdout, "session")
	h.Contains(t, said(e.Inside("curl -sS far.test").Fails()), "blocked a lookup")
	port := loopback.Server(t)
	h.Equal(t, e.Inside("curl -sS shop.test:"+port, "--add-host", "shop.test:127.0.0.1", "--allow", "shop.test:"+port).OK().Stdout, "host")
}

func TestGrantsCanBeListedAndTakenBack(t *testing.T) {
	eachUser(t, func(t *testing.T, e *h.Env) {
		port, config := loopback.Server(t), "add_hosts = [\"a.test:127.0.0.1\"]\nallow = [\"everywhere.test\"] # mine\n"
		e.Config(config)
		listed := func(command string) string {
			var list []struct{ Value, Source string }
			h.Must(t, json.Unmarshal([]byte(e.Opty(command, "--json").OK().Stdout), &list))
			return strings.ReplaceAll(fmt.Sprint(list), e.Home+"/.config/opencode-pty/", "")
		}
		e.Opty("allow", "a.test:"+port, "b.test").OK()
		h.Equal(t, listed("allow"), "[{everywhere.test config.toml} {a.test:"+port+" command} {b.test command}]")
		shell := e.Shell()
		shell.Must("curl a.test:" + port)
		e.Opty("allow", "--revoke", "a.test:"+port).OK()
		h.Equal(t, shell.Run("curl a.test:"+port), "6")
		h.Contains(t, e.Opty("allow").OK().Stdout, "b.test           opty allow")
		h.Contains(t, e.Opty("allow", "--revoke", "never.test", "everywhere.test").Exits(1).Stderr, "never.test was not granted", "everywhere.test is still granted by")
		shell.Leave()

		e.Opty("allow", "*.wide.test", "a.wide.test").OK()
		h.Contains(t, e.Opty("allow", "--revoke", "a.wide.test").Exits(1).Stderr, "still allowed by the rule *.wide.test")
		e.Opty("allow", "--revoke", "*.wide.test").OK()

		e.Opty("allow", "--save", "c.test", "d.test").OK()
		e.Opty("allow", "--revoke", "c.test").Exits(1)
		e.Opty("allow", "--revoke", "--save", "c.test").OK()
		h.Contains(t, e.Read("~/.config/opencode-pty/config.toml"), config, `allow = ["d.test"]`)
		h.Lacks(t, listed("allow"), "c.test")

		free, err := net.Listen("tcp", "127.0.0.1:0")
		h.Must(t, err)
		h.Must(t, free.Close())
		port = fmt.Sprint(free.Addr().(*net.TCPAddr).Port)
		e.Opty("publish", port).OK()
		h.Equal(t, listed("publish"), "[{"+port+" command}]")
		e.Opty("publish", "--revoke", port).OK()
		h.Equal(t, listed("publish"), "[]")
		e.Outside("curl -s localhost:" + port).Exits(7)
		e.Opty("publish", "--revoke").Exits(125)
	})
}
