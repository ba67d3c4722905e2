package network

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"opencode-pty-supervisor/internal/policy/netrule"
)

func allowThrough(f *fixture, proxyURL string) (revoke func()) {
	proxy, err := netrule.ParseProxy(proxyURL)
	check(f.t, err)
	return f.grant(netrule.Grant{Allow: parseAll(f.t, netrule.ParseRule, []string{"*.test"}), Proxy: proxy})
}

// connectProxy plays a proxy and, behind it, a server that greets and then echoes.
func connectProxy(conn io.ReadWriter) {
	request, err := http.ReadRequest(bufio.NewReader(conn))
	if err != nil {
		return
	}
	if request.Method != http.MethodConnect || request.Header.Get("Proxy-Authorization") != "Basic dXNlcjpwQHNz" {
		_, _ = io.WriteString(conn, "HTTP/1.1 407 Who are you?\r\n\r\n")
		return
	}
	_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\nVia: test\r\n\r\nthis is "+request.RequestURI)
	echoStream(conn)
}

func socksProxy(conn *net.TCPConn) {
	for _, step := range [][2]string{
		{"\x05\x02\x00\x02", "\x05\x02"},
		{"\x01\x04user\x04p@ss", "\x01\x00"},
		{"\x05\x01\x00\x03\x06a.test\x01\xbb", "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00this is a.test:443"},
	} {
		got := make([]byte, len(step[0]))
		if _, err := io.ReadFull(conn, got); err != nil || string(got) != step[0] {
			return
		}
		_, _ = io.WriteString(conn, step[1])
	}
	echo(conn)
}

func TestProxies(t *testing.T) {
	certified := httptest.NewTLSServer(nil) // for its certificate, which names example.com
	certified.Close()
	roots := x509.NewCertPool()
	roots.AddCert(certified.Certificate())

	for scheme, handle := range map[string]func(*net.TCPConn){
		"http":   func(conn *net.TCPConn) { connectProxy(conn) },
		"https":  func(conn *net.TCPConn) { connectProxy(tls.Server(conn, certified.TLS)) },
		"socks5": socksProxy,
	} {
		t.Run(scheme, func(t *testing.T) {
			startServer(t, onHost, "127.0.0.1:3128", handle)
			f := newFixture(t, map[string][]string{"example.com": {privateAddress}})
			f.outside.proxyRoots = roots
			allowThrough(f, scheme+"://user:p%40ss@example.com:3128")

			conn := connect(t, f.inside, f.relayAddress("a.test", 443))
			wantText(t, conn, "this is a.test:443")
			wantEcho(t, conn)
			check(t, conn.CloseWrite())
			_, err := io.ReadAll(conn)
			check(t, err)
			f.wantOutside([]string{"a.test.", "example.com"}, []string{privateAddress + ":3128"})
		})
	}
}

func TestProxyFailuresAreRecorded(t *testing.T) {
	for reason, reply := range map[string]string{
		"status 407": "HTTP/1.1 407 \x1b[2J\r\n\r\n",
		"not HTTP":   "hello there\r\n\r\n",
		"too long":   strings.Repeat("a", maxProxyReply),
	} {
		t.Run(reason, func(t *testing.T) {
			startServer(t, onHost, "127.0.0.1:3128", func(conn *net.TCPConn) {
				_, _ = io.WriteString(conn, reply)
				_, _ = io.ReadAll(conn)
			})
			f := newFixture(t, nil)
			allowThrough(f, "http://127.0.0.1:3128")
			wantReset(t, f.inside, f.relayAddress("a.test", 443))
			f.wantDenial("a.test", 443, reason)
		})
	}
}

func TestProxyIsNoWayRoundTheAddressRules(t *testing.T) {
	f := newFixture(t, map[string][]string{"a.test": {publicAddress, privateAddress}})
	allowThrough(f, "http://127.0.0.1:3128")
	wantReset(t, f.inside, f.relayAddress("a.test", 443))
	f.wantDenial("a.test", 443, "private address")
	f.wantOutside([]string{"a.test."}, nil)
}

func TestMappedNameSkipsTheProxy(t *testing.T) {
	startServer(t, onHost, "127.0.0.1:443", echo)
	f := newFixture(t, nil)
	allowThrough(f, "http://127.0.0.1:3128")
	f.mapHosts("a.test:" + privateAddress)
	wantEcho(t, connect(t, f.inside, f.relayAddress("a.test", 443)))
	f.wantOutside(nil, []string{privateAddress + ":443"})
}

func TestRevokeInterruptsASilentProxy(t *testing.T) {
	asked := make(chan struct{})
	startServer(t, onHost, "127.0.0.1:3128", func(conn *net.TCPConn) {
		close(asked)
		_, _ = io.ReadAll(conn)
	})
	f := newFixture(t, nil)
	revoke := allowThrough(f, "http://127.0.0.1:3128")
	conn := connect(t, f.inside, f.relayAddress("a.test", 443))
	<-asked
	revoke()
	wantCut(t, conn)
}
