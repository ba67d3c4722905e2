// Package loopback gives the lanes servers and ports on the host's loopback.
package loopback

import (
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
)

// Server returns the port of an HTTP server that answers "host" until the test ends.
func Server(t testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "host") }))
	t.Cleanup(server.Close)
	return PortOf(server.Listener)
}

// PortOf returns the port of a TCP listener.
func PortOf(l net.Listener) string { return strconv.Itoa(l.Addr().(*net.TCPAddr).Port) }

// FreePort picks below the ephemeral range, where no other test's client lands.
func FreePort(t testing.TB) string {
	for range 100 {
		if l, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(10000+rand.IntN(20000))); err == nil {
			defer l.Close()
			return PortOf(l)
		}
	}
	t.Fatal("found no free port")
	return ""
}
