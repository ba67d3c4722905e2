package neighbours

import (
	"bytes"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
)

// A stopped workspace stands for one that hangs on a dead mount.
func TestAStuckWorkspaceDelaysNoOtherProject(t *testing.T) {
	h.Need(t, "git", "git")
	h.EachUser(t, func(t *testing.T, a *h.Env) {
		b, supervisor := neighbour(a, "b"), a.Supervise()
		a.Outside("git init -q").OK()
		session := openShell(a)
		stuck := workspaceOf(supervisor, session)
		stuck.stop()

		// Git replaces the file, so the supervisor asks the workspace to guard it again.
		a.Outside("git config a.b c").OK()
		b.Inside("true").OK()
		// The supervisor kills a workspace when it gives up waiting for its answer.
		if !stuck.isStopped() {
			t.Fatal("the other project's command waited until the stuck workspace was killed")
		}

		h.Must(t, stuck.signal(unix.SIGCONT))
		h.Equal(t, session.ask("until test -L .git/config && git config a.b; do :; done"), "c")
		session.leave()
		a.Inside("true").OK()
	})
}

func TestAWaitingLaunchDelaysNoOtherProject(t *testing.T) {
	h.EachUser(t, func(t *testing.T, a *h.Env) {
		b := neighbour(a, "b")
		a.Inside("true").OK()
		a.Opty("shutdown").OK()
		homes, _ := filepath.Glob(a.Path("~/.local/state/opencode-pty/homes/*"))
		h.Equal(t, len(homes), 1)
		lock := a.Open(homes[0])
		h.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_EX))
		agent := idleAgent(b)

		opened := watchOpens(t, homes[0])
		waiting := a.Spawn(a.Command("opty", "run", "touch", "ran"))
		await(t, opened, "the launch to try the home's lock")

		// `opty mcp` exits only once the supervisor has dismissed it.
		h.Must(t, agent.Stdin.Close())
		agent.Finish().OK()
		b.Inside("true").OK()
		if _, err := os.Stat(a.Path("ran")); err == nil {
			t.Fatal("the launch did not wait for the lock")
		}

		h.Must(t, unix.Flock(int(lock.Fd()), unix.LOCK_UN))
		waiting.Finish().OK()
		a.Outside("test -e ran").OK()
	})
}

// idleAgent starts `opty mcp`, and calls a tool so that it registers.
func idleAgent(e *h.Env) shell {
	e.T.Helper()
	agent := shell{e.Spawn(e.Command("opty", "mcp")), e.T}
	agent.ask(`{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"test","version":"1"}}}`)
	h.Contains(e.T, agent.ask(`{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n"+
		`{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"pty_list","arguments":{}}}`), "no PTY sessions")
	return agent
}

// watchOpens returns a descriptor that becomes readable when the directory is opened.
func watchOpens(t *testing.T, dir string) int {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC)
	h.Must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	_, err = unix.InotifyAddWatch(fd, dir, unix.IN_OPEN)
	h.Must(t, err)
	return fd
}

func TestAnOversizedRequestIsRefusedAlone(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		// Each file is 4 MB, and is copied into the sandbox.
		certificates := bytes.Repeat(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: make([]byte, 2900)}), 1000)
		var variables []string
		for _, name := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO"} {
			variables = append(variables, name+"="+e.Write("~/certificates/"+name+".pem", string(certificates)))
		}
		runWith := func(variables []string) h.Result {
			cmd := e.Command("opty", "run", "sh", "-c", `wc -c < "$SSL_CERT_FILE"`)
			cmd.Env = append(cmd.Environ(), variables...)
			return e.Exec(cmd)
		}
		sibling := openShell(e)
		network := sibling.ask("readlink /proc/self/ns/net")

		h.Contains(t, runWith(variables).Exits(125).Stderr, "over the limit", "SSL_CERT_FILE")

		h.Equal(t, sibling.ask("echo alive"), "alive")
		h.Equal(t, e.Inside("readlink /proc/self/ns/net").OK().Stdout, network+"\n")
		h.Equal(t, runWith(variables[:1]).OK().Stdout, fmt.Sprintln(len(certificates)))
		sibling.leave()
	})
}
