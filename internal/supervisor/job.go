package supervisor

import (
	"sync"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/session"
	"opencode-pty-supervisor/wire"
)

// A job is a connection as the session.Job of its session.
type job struct {
	*connection
	session *session.Session
}

// mirror has the client stop and continue with its command. The connection must stay open
// until wait returns, since a client that is stopped at the session's end has to be woken.
func (c *connection) mirror(s *session.Session) (wait func()) {
	var mirroring sync.WaitGroup
	mirroring.Go(func() { s.Mirror(job{c, s}) })
	return mirroring.Wait
}

func (j job) Stop(signal unix.Signal) {
	if j.session.Console != nil { // an editor puts the screen back just before it stops
		j.session.Console.Flush(func(output []byte) { _ = j.Write(wire.TypeOutput, output) })
	}
	_ = j.Write(wire.TypeStopped, []byte{byte(signal)})
}

func (j job) Wake() bool { return j.peer.Continue() == nil && !j.isClosed() }
