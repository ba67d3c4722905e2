// Package hints tests that the user learns when the sandbox is the reason for a failure, and how to fix that.
package hints

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// eachUser runs a test once the notices that are given only once are past.
func eachUser(t *testing.T, test func(t *testing.T, e *h.Env)) {
	h.Need(t, "curl", "curl")
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		e.Inside("true").OK()
		test(t, e)
	})
}

// said returns opty's own lines.
func said(r h.Result) (lines string) {
	for line := range strings.Lines(r.Stderr) {
		if strings.HasPrefix(line, "opty: ") {
			lines += line
		}
	}
	return lines
}

// hostServer returns the port of a server on the host's loopback that answers "host".
func hostServer(t *testing.T) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "host") }))
	t.Cleanup(server.Close)
	return strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
}
