package service

import (
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/wire"
)

func TestSocketIsPrivateAndRemoved(t *testing.T) {
	harness.EachUser(t, func(t *testing.T, e *harness.Env) {
		s := e.SuperviseWith(e.Command("sh", "-c", "umask 0; exec "+supervisor))
		harness.Equal(t, e.Outside(`stat -c %a "$OPTY_SOCKET"`).OK().Stdout, "600\n")
		s.Stop(syscall.SIGTERM)
		e.Outside(`test ! -e "$OPTY_SOCKET"`).OK()
	})
}

func TestWhatIsNotASocketIsLeftAlone(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	for _, create := range []string{"echo mine >", "mkdir", "mkfifo", "ln -s nowhere"} {
		const describe = `stat -c '%i %F %s' "$OPTY_SOCKET"`
		before := e.Outside(create + ` "$OPTY_SOCKET" && ` + describe).OK().Stdout
		harness.Contains(t, e.Exec(e.Command(supervisor)).Exits(1).Stderr, "is not a socket")
		harness.Contains(t, e.Inside("true").Exits(125).Stderr, "is not a socket")
		harness.Equal(t, e.Outside(describe).OK().Stdout, before)
		harness.Must(t, os.Remove(e.Socket))
	}
}

func TestStaleSocketIsReplacedAndALiveOneNever(t *testing.T) {
	t.Parallel()
	e := harness.New(t)
	e.Supervise().Stop(syscall.SIGKILL)
	e.Outside(`test -S "$OPTY_SOCKET"`).OK()
	e.Supervise()
	id := e.Start("cat")
	harness.Contains(t, e.Exec(e.Command(supervisor)).Exits(1).Stderr, "already listening")
	e.Opty("send", id, `alive\n`).OK()
	e.Opty("wait", id, "--for", "alive").OK()
}

func TestClientSendsNothingToAnotherUser(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	e := harness.NewAs(t, harness.Ordinary)
	listener, err := socket.Listen(e.Socket)
	harness.Must(t, err)
	defer unix.Close(listener)
	defer os.Remove(e.Socket)
	harness.Must(t, os.Chmod(e.Socket, 0o666))

	harness.Contains(t, e.Inside("true").Exits(125).Stderr, "served by uid 0")
	fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
	harness.Must(t, err)
	defer unix.Close(fd)
	n, err := unix.Read(fd, make([]byte, 1))
	harness.Must(t, err)
	harness.Equal(t, n, 0)
}

func TestWrongUserOrGroupIsRefused(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	e := harness.NewAs(t, harness.Ordinary)
	s := e.Supervise()
	answer := request(e, "status {}")
	harness.Equal(t, answer.Type, wire.TypeError)
	harness.Contains(t, string(answer.Payload), "not uid 0")

	cmd := e.Command("opty", "run", "--", "true")
	cmd.SysProcAttr.Credential.Gid++
	harness.Contains(t, e.Exec(cmd).Exits(125).Stderr, "not gid 4243")
	log := s.Stop(syscall.SIGTERM)
	harness.Equal(t, len(entries(t, log, "refused")), 2)
	harness.Equal(t, len(entries(t, log, "start")), 0)
}
