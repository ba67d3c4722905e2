// Package remotes lets sessions fetch from and push to the project's repositories with the user's
// credentials, which stay in the supervisor and the programs that it runs.
//
//	inside                                            outside
//	git -> core.sshCommand, a shim  -+             +-> the user's ssh                  ssh.go
//	                                 +-> Broker ---+
//	git -> http.<url>.proxy         -+             +-> the user's credential helper,   web.go
//	                                                   and then the server
//
// The broker listens on the workspace's loopback, and routes.go writes the git config that leads
// there. That config is no secret and grants nothing: the broker finds out which session has
// connected, and grant.go decides anew for each request.
package remotes

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/policy"
	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/project"
)

const (
	// maxConnections is for one session, whose git may fetch several submodules at once.
	maxConnections = 64
	// greetingTimeout bounds the wait for a request, and lingerTimeout that for the client to close.
	greetingTimeout, lingerTimeout = 30 * time.Second, 5 * time.Second
	acceptRetry                    = 100 * time.Millisecond
)

// Options are what a broker works with.
type Options struct {
	State project.Dir
	Log   *slog.Logger
	// Allowed returns the level that `opty allow` has given the workspace.
	Allowed func() gitremote.Level
	// Identify returns the session that has the other end of a connection, or nil.
	Identify func(net.Conn) *Session
}

// A Broker serves one workspace.
type Broker struct {
	Options
	listener  net.Listener
	authority *authority
	workers   sync.WaitGroup
	// published is under the caller's lock for Publish.
	published published
}

// NewBroker serves the listener until Close.
func NewBroker(listener net.Listener, options Options) (*Broker, error) {
	authority, err := newAuthority()
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	b := &Broker{Options: options, listener: listener, authority: authority}
	b.workers.Go(b.accept)
	return b, nil
}

// Close stops listening. Connections end with their sessions.
func (b *Broker) Close() {
	_ = b.listener.Close()
	b.workers.Wait()
}

func (b *Broker) accept() {
	for {
		conn, err := b.listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(acceptRetry) // descriptors may have run out
			continue
		}
		s := b.Identify(conn)
		if s == nil || !s.begin(func(ctx context.Context) { visit{b, s}.serve(ctx, conn.(*net.TCPConn)) }) {
			_ = conn.Close()
		}
	}
}

// A Session is a command's hold on the remotes. Every session has one, since a grant may come later.
type Session struct {
	Policy *policy.Policy
	// id returns the session's, for the log.
	id func() string
	// isAgent says that the client is no person's shell, and may lack variables that those have.
	isAgent bool

	mu sync.Mutex
	// environ is the client's.
	environ []string
	closed  bool
	open    map[*context.CancelFunc]bool
	serving sync.WaitGroup
}

// NewSession takes the environment of the person or the agent that asks for the session.
func NewSession(p *policy.Policy, id func() string, environ []string, isAgent bool) *Session {
	return &Session{Policy: p, id: id, isAgent: isAgent, environ: environ}
}

// begin runs serve in the background, unless the session has ended or has too many connections.
func (s *Session) begin(serve func(context.Context)) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.open) >= maxConnections {
		return false
	}
	ctx, cancel := context.WithCancel(context.Background())
	if s.open == nil {
		s.open = map[*context.CancelFunc]bool{}
	}
	s.open[&cancel] = true
	s.serving.Go(func() {
		serve(ctx)
		cancel()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.open, &cancel)
	})
	return true
}

// Disconnect ends the fetches and pushes that are under way.
func (s *Session) Disconnect() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for cancel := range s.open {
		(*cancel)()
	}
}

// Close returns once the programs that ran outside for the session have ended.
func (s *Session) Close() {
	s.mu.Lock()
	s.closed, s.environ = true, nil
	s.mu.Unlock()
	s.Disconnect()
	s.serving.Wait()
}

// A visit is one connection of a session's.
type visit struct {
	broker  *Broker
	session *Session
}

// serve tells the shim, which begins with JSON, from git's HTTP client.
func (v visit) serve(ctx context.Context, conn *net.TCPConn) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetReadDeadline(time.Now().Add(greetingTimeout))
	in := bufio.NewReaderSize(conn, maxPacket)
	if first, err := in.Peek(1); err != nil || first[0] != '{' {
		v.serveWeb(ctx, bufferedConn{conn, in})
		return
	}
	v.serveSSH(ctx, bufferedConn{conn, in})
	// Closing on unread data would reset the connection before the shim has read its status.
	_, _ = conn.CloseWrite(), conn.SetReadDeadline(time.Now().Add(lingerTimeout))
	_, _ = io.Copy(io.Discard, conn)
}

// A bufferedConn is one whose first bytes have been looked at.
type bufferedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.in.Read(p) }
