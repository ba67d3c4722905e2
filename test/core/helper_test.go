package core

import (
	"fmt"
	"net"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

func fromNode(t *testing.T, e *h.Env, args ...string) *h.Job {
	node := h.Need(t, "node", "nodejs")
	return e.Spawn(e.Command(append([]string{node, h.Checkout(t) + "/test/core/testdata/handover.mjs", h.Bin + "/opencode-pty-client"}, args...)...))
}

func lastRecord(t *testing.T, stderr string) (exit wire.Exit) {
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	h.Must(t, exit.UnmarshalBinary([]byte(lines[len(lines)-1])))
	return exit
}

func TestNodeHandsOverItsConnection(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: e.Socket})
	h.Must(t, err)
	defer listener.Close()
	node := fromNode(t, e, "5", "echo", "a b", "")
	conn, err := listener.AcceptUnix()
	h.Must(t, err)
	socket, err := conn.File()
	h.Must(t, err)

	cred, err := unix.GetsockoptUcred(int(socket.Fd()), unix.SOL_SOCKET, unix.SO_PEERCRED)
	h.Must(t, err)
	h.Equal(t, int(cred.Pid), node.Process.Pid)
	peer := wire.NewConn(socket)
	frame, err := peer.Read()
	h.Must(t, err)
	start, dir, err := wire.ParseStart(frame) // exactly one descriptor, which matches
	h.Must(t, err)
	h.Equal(t, fmt.Sprintf("%d %d %q", start.Inode, start.RuntimeSeconds, start.Argv), fmt.Sprintf(`%d 5 ["echo" "a b" ""]`, h.StartFor(t, e.Open(".")).Inode))
	flags, _ := unix.FcntlInt(dir.Fd(), unix.F_GETFD, 0)
	h.Equal(t, flags, unix.FD_CLOEXEC)

	h.Must(t, peer.Write(wire.TypeExit, []byte(`{"result":"exit-code","execMainCode":1,"execMainStatus":7}`)))
	h.Equal(t, node.Finish().Exits(7).Stdout, "inherited: false,false\n")
}

func TestTheHelperRunsASession(t *testing.T) {
	t.Parallel()
	e := h.New(t)
	supervisor := e.Supervise()

	node := fromNode(t, e, "0", "sh", "-c", `read line; echo "got:$line"; exit 7`)
	_, _ = node.Stdin.Write([]byte("hello\n"))
	result := node.Finish().Exits(7)
	h.Contains(t, result.Stdout, "got:hello")
	h.Equal(t, lastRecord(t, result.Stderr).Result, wire.ResultExitCode)

	stopped := fromNode(t, e, "--project", e.Project, "--owner", "o", "--title", "t", "0", "sh", "-c", "echo up; exec sleep 1000")
	h.Equal(t, stopped.Line(), "up")
	h.Contains(t, e.Opty("ls", "--json").Stdout, `"owner": "o"`, `"title": "t"`)
	h.Must(t, stopped.Stdin.Close())
	h.Equal(t, lastRecord(t, stopped.Finish().Exits(143).Stderr).Result, wire.ResultStopped)

	fromNode(t, e, "0", "no-such-command").Finish().Exits(127)
	h.Contains(t, fromNode(t, e, "3601", "true").Finish().Exits(125).Stderr, "opty: the runtime is over the limit")
	h.Contains(t, e.Exec(e.Command("opencode-pty-client", "0", "true")).Exits(125).Stderr, "opty: descriptor 4")
	h.Contains(t, supervisor.Stop(syscall.SIGTERM), fmt.Sprintf(`"peer":{"pid":%d,`, node.Process.Pid))
}
