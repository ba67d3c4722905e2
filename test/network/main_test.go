// Package network tests a workspace's network through the real binaries. Every
// server is one that a test started on loopback.
package network

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const couldNotResolve, couldNotConnect = 6, 7 // curl's exit statuses

func eachUser(t *testing.T, test func(t *testing.T, e *harness.Env)) {
	harness.Need(t, "curl", "curl")
	harness.Need(t, "/usr/bin/python3", "python3")
	harness.EachUser(t, test)
}

func get(host, port string) string { return "curl -sSg http://" + net.JoinHostPort(host, port) + "/" }

// hostServer returns the port of a server that answers "host".
func hostServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "host") }))
	t.Cleanup(server.Close)
	return portOf(server.Listener)
}

func portOf(l net.Listener) string { return strconv.Itoa(l.Addr().(*net.TCPAddr).Port) }

// sessionServer starts a session that answers "session", and returns its ID.
func sessionServer(e *harness.Env, address, port string, flags ...string) string {
	e.T.Helper()
	e.Write("index.html", "session")
	id := e.Start(fmt.Sprintf("exec /usr/bin/python3 -u -m http.server --bind %s %s", address, port), flags...)
	e.Opty("wait", id, "--for", "Serving HTTP").OK()
	return id
}

// freePort picks below the ephemeral range, where no other test's client lands.
func freePort(t *testing.T) string {
	for range 100 {
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(20000+rand.IntN(10000))); err == nil {
			defer l.Close()
			return portOf(l)
		}
	}
	t.Fatal("found no free port")
	return ""
}

func needIPv6(t *testing.T) {
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		harness.Skip(t, "this host has no IPv6 loopback: %v", err)
	}
	harness.Must(t, l.Close())
}
