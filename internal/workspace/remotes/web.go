package remotes

import (
	"bufio"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"opencode-pty-supervisor/internal/policy/gitremote"
	"opencode-pty-supervisor/internal/printable"
)

// This file is the server that git inside takes for its proxy, and then for the remote. No header
// passes in either direction, so a trace inside shows nothing of the user's.

const maxHeaderBytes = 64 << 10

// A webVisit is one connection of git's HTTP client, whose requests come one at a time.
type webVisit struct {
	visit
	// tunnel is the host and port that the client has asked to be connected to, if it speaks TLS.
	tunnel string
	server *webClient
	fetch  *fetch
}

func (v visit) serveWeb(ctx context.Context, conn bufferedConn) {
	w, stream := &webVisit{visit: v}, net.Conn(conn)
	defer w.hangUp()
	if start, _ := conn.in.Peek(len("CONNECT ")); string(start) == "CONNECT " {
		// The client says no more until it has the answer, so this reader takes nothing of what follows.
		request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, maxHeaderBytes)))
		if err != nil {
			return
		}
		config, err := v.broker.authority.serverConfig(request.URL.Hostname())
		if err != nil {
			return
		}
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		w.tunnel, stream = request.URL.Host, tls.Server(conn, config)
	}
	listener := &oneConn{conn: stream, addr: conn.LocalAddr(), done: make(chan struct{})}
	server := &http.Server{
		Handler: w, MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: greetingTimeout, ErrorLog: log.New(io.Discard, "", 0),
		BaseContext: func(net.Listener) context.Context { return ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				close(listener.done)
			}
		},
	}
	_ = conn.SetReadDeadline(time.Time{})
	_ = server.Serve(listener)
}

// oneConn is a listener that has one connection, and ends with it.
type oneConn struct {
	conn net.Conn
	addr net.Addr
	done chan struct{}
}

func (l *oneConn) Accept() (conn net.Conn, err error) {
	if conn, l.conn = l.conn, nil; conn == nil {
		<-l.done
		return nil, net.ErrClosed
	}
	return conn, nil
}

func (l *oneConn) Close() error   { return nil }
func (l *oneConn) Addr() net.Addr { return l.addr }

func (w *webVisit) hangUp() {
	if w.server != nil {
		w.server.client.CloseIdleConnections()
	}
}

// ServeHTTP answers a failure in git's own protocol, since git shows no body of a failed POST.
func (w *webVisit) ServeHTTP(response http.ResponseWriter, r *http.Request) {
	asked, service, kind := w.askedOf(r)
	u, err := w.authorize(asked, service)
	if service != uploadPack && service != receivePack {
		http.Error(response, "opty: "+printable.Text(err.Error()), http.StatusForbidden)
		return
	}
	response.Header().Set("Content-Type", "application/x-"+service+"-"+kind)
	response.Header().Set("Cache-Control", "no-cache")
	out := &webAnswer{response: response}
	_ = http.NewResponseController(response).EnableFullDuplex()
	body := &webBody{body: r.Body}
	defer body.finish()
	if err == nil {
		err = w.relay(u, r, body, out)
	}
	if err == nil {
		return
	}
	if out.begun {
		panic(http.ErrAbortHandler) // so that git does not take half an answer for a whole one
	}
	body.finish()
	message := "opty: " + printable.Text(printable.Clip(err.Error(), 4*maxRefName)) + "\n"
	if service == receivePack && r.Method == http.MethodPost {
		_, _ = io.WriteString(newBand(out, errorBand), message)
	} else {
		_, _ = io.WriteString(out, packet("ERR "+message))
	}
}

// askedOf returns the repository, the service, and the kind of answer that git expects.
func (w *webVisit) askedOf(r *http.Request) (asked gitremote.URL, service, kind string) {
	web := &url.URL{Scheme: "http", Host: r.URL.Host}
	if w.tunnel != "" {
		web.Scheme, web.Host = "https", strings.TrimSuffix(w.tunnel, ":443")
	}
	last := strings.LastIndexByte(r.URL.Path, '/')
	if path, ok := strings.CutSuffix(r.URL.Path, "/info/refs"); ok && r.Method == http.MethodGet {
		web.Path, service, kind = path, r.URL.Query().Get("service"), "advertisement"
	} else if last >= 0 && r.Method == http.MethodPost && !strings.Contains(r.URL.Path, "/info/lfs/") {
		web.Path, service, kind = r.URL.Path[:last], r.URL.Path[last+1:], "result"
	} else {
		web.Path, _, _ = strings.Cut(r.URL.Path, "/info/lfs/")
		service = r.Method + " " + r.URL.Path
	}
	return gitremote.URL{Text: web.String(), Web: web}, service, kind
}

func (w *webVisit) relay(u *use, r *http.Request, body io.Reader, out io.Writer) (err error) {
	if w.server == nil || w.server.url.Web.String() != u.url.Web.String() {
		w.hangUp()
		w.fetch = newFetch()
		if w.server, err = newWebClient(u.outside(), u.url); err != nil {
			u.log(nil, err)
			return err
		}
	}
	w.server.userAgent = r.UserAgent()
	size := r.ContentLength
	if r.Header.Get("Content-Encoding") == "gzip" {
		size = -1
		if body, err = gzip.NewReader(body); err != nil {
			return err
		}
	}
	if u.service == receivePack && r.Method == http.MethodPost {
		return w.relayPush(r.Context(), u, bufio.NewReader(body), size, out)
	}

	var answer io.ReadCloser
	if version := versionOf(r.Header.Get("Git-Protocol")); r.Method == http.MethodGet {
		answer, err = w.server.discover(r.Context(), u.service, version)
	} else {
		answer, err = w.server.post(r.Context(), u.service, version, io.TeeReader(body, w.fetch.fromClient()), 0)
	}
	if u.log(w.fetch.take(), err); err != nil {
		return err
	}
	defer answer.Close()
	_, err = io.Copy(out, io.TeeReader(answer, w.fetch.fromServer()))
	return err
}

// relayPush also passes on the empty request with which git tries the way before a large one.
// If git states the size, so do we: users raise http.postBuffer for a server that takes no chunks.
func (w *webVisit) relayPush(ctx context.Context, u *use, in *bufio.Reader, size int64, out io.Writer) error {
	p, err := u.screen(in, func() (string, error) { return w.server.defaultBranch(ctx) })
	if err != nil {
		return err
	}
	updates := p.request()
	request := io.MultiReader(strings.NewReader(updates), in)
	if size > 0 {
		size += int64(len(updates) - p.size)
	}
	if len(p.updates) == 0 {
		request = strings.NewReader(flush)
	} else if !p.passesAny() {
		return u.answerAlone(p, in, out)
	}
	answer, err := w.server.post(ctx, receivePack, "", request, size)
	if err != nil {
		u.log(nil, err)
		return err
	}
	defer answer.Close()
	return u.relayReport(p, answer, out)
}

// A webAnswer sends each write at once, since it may be progress.
type webAnswer struct {
	response http.ResponseWriter
	begun    bool
}

func (a *webAnswer) Write(data []byte) (int, error) {
	a.begun = true
	n, err := a.response.Write(data)
	return n, cmp.Or(err, http.NewResponseController(a.response).Flush())
}

// A webBody is a request's. The transport may go on reading it after the server has answered.
type webBody struct {
	mu   sync.Mutex
	body io.Reader
}

var errFinished = errors.New("the request has been answered")

func (b *webBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.body == nil {
		return 0, errFinished
	}
	return b.body.Read(p)
}

// finish reads the rest, since git listens only once it has sent that.
func (b *webBody) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.body != nil {
		_, _ = io.Copy(io.Discard, b.body)
		b.body = nil
	}
}
