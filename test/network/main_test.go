// Package network tests a workspace's network through the real binaries. Every
// server is one that a test started on loopback.
package network

import (
	"fmt"
	"net"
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

// sessionServer starts a session that answers "session", and returns its ID.
func sessionServer(e *harness.Env, address, port string, flags ...string) string {
	e.T.Helper()
	e.Write("index.html", "session")
	id := e.Start(fmt.Sprintf("exec /usr/bin/python3 -u -m http.server --bind %s %s", address, port), flags...)
	e.Opty("wait", id, "--for", "Serving HTTP").OK()
	return id
}

func needIPv6(t *testing.T) {
	l, err := net.Listen("tcp", "[::1]:0")
	if err != nil {
		harness.Skip(t, "this host has no IPv6 loopback: %v", err)
	}
	harness.Must(t, l.Close())
}
