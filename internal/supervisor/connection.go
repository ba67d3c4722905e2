package supervisor

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/printable"
	"opencode-pty-supervisor/internal/supervisor/peer"
	"opencode-pty-supervisor/internal/version"
	"opencode-pty-supervisor/wire"
)

const (
	requestTimeout = 5 * time.Second
	// lingerTimeout is how long a client has to read its last frame and close.
	lingerTimeout = time.Second
)

// A connection carries one client's one request.
type connection struct {
	*wire.Conn
	socket *os.File
	peer   *peer.Peer

	// request is the first frame, op the operation that it names, and received its time of arrival.
	request  wire.Frame
	op       string
	received time.Time
	// project and argv are what is known of the request, for the log.
	project string
	argv    []string
}

// welcome starts serving a connection.
func (s *supervisor) welcome(fd int) {
	c := &connection{socket: os.NewFile(uintptr(fd), "client")}
	c.Conn = wire.NewConn(c.socket)
	_ = c.socket.SetReadDeadline(time.Now().Add(requestTimeout))
	var refusal error
	c.peer, refusal = s.gate.Admit(fd)
	s.connections.add(c)
	go func() {
		defer s.connections.remove(c)
		defer c.close()
		if refusal == nil {
			refusal = s.dispatch(c)
		}
		if errors.Is(refusal, unix.EMFILE) || errors.Is(refusal, unix.ENFILE) {
			refusal = errNoDescriptors
		}
		if refusal != nil {
			message := printable.Text(refusal.Error())
			s.log.Warn("refused", append(c.logAttrs(), "op", c.op, "reason", message)...)
			_ = c.socket.SetWriteDeadline(time.Now().Add(requestTimeout))
			_ = c.WriteError(message)
		}
	}()
}

func (s *supervisor) dispatch(c *connection) (err error) {
	c.request, err = c.Read()
	c.received = time.Now()
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("no complete Start or Request arrived within %v", requestTimeout)
	case errors.Is(err, io.EOF):
		return nil // it only wanted to know whether we listen
	case err != nil:
		return err
	}
	defer c.request.CloseFiles()
	_ = c.socket.SetReadDeadline(time.Time{})

	var request wire.Request
	if c.request.Type == wire.TypeRequest {
		err = request.UnmarshalBinary(c.request.Payload)
	} else if c.request.Type != wire.TypeStart {
		err = fmt.Errorf("%w: the first frame must be Start or Request, not %v", wire.ErrMalformed, c.request.Type)
	}
	if err != nil {
		return err
	}
	c.op = request.Op
	if err := s.connections.spoke(c, s.MaxSessions+maxWaiting); err != nil {
		return err
	}
	if c.request.Type == wire.TypeStart {
		return s.serveStart(c)
	}
	operation, ok := operations[request.Op]
	if !ok {
		return olderBuild("the operation " + request.Op)
	}
	return operation(s, c, request.Params)
}

// decode refuses unknown fields, since ignoring one could drop a restriction.
func decode(params []byte, into any) error {
	decoder := json.NewDecoder(bytes.NewReader(params))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if err == nil {
		return nil
	}
	if field, ok := strings.CutPrefix(err.Error(), "json: unknown field "); ok {
		return olderBuild("the parameter " + field)
	}
	return fmt.Errorf("%w: bad parameters: %s", wire.ErrMalformed, err.Error())
}

func olderBuild(what string) error {
	return fmt.Errorf("this supervisor (%s) does not know %s. If opty was upgraded, run `opty shutdown` or restart the service", version.Version, what)
}

// reply sends a Reply. A client that is gone needs no error.
func (c *connection) reply(value any, files ...*os.File) error {
	payload, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err = c.Write(wire.TypeReply, payload, files...); errors.Is(err, wire.ErrMalformed) {
		return err
	}
	return nil
}

// close reads what is left first: closing on unread data would show the client
// a reset, on top of the last frame.
func (c *connection) close() {
	raw, _ := c.socket.SyscallConn()
	_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_WR) })
	_ = c.socket.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, c.socket)
	_ = c.socket.Close()
	c.peer.Close()
}
