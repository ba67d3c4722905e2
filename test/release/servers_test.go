package release

import (
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
)

const python = "/usr/bin/python3"

func fetch(host, port string) string { return "curl -sS http://" + host + ":" + port + "/" }

// hostServer returns the port of a server on the host's loopback, which answers "host".
func hostServer(t testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "host") }))
	t.Cleanup(server.Close)
	return strconv.Itoa(server.Listener.Addr().(*net.TCPAddr).Port)
}

// serve is a script that prints "listening", and answers every request with "session".
func serve(port string) string {
	return "exec " + python + ` -ISuc '
import socket
server = socket.create_server(("127.0.0.1", ` + port + `))
print("listening")
while True:
    with server.accept()[0] as peer:
        peer.recv(4096)
        peer.sendall(b"HTTP/1.0 200 OK\r\n\r\nsession")'`
}

func (w *world) startServer(port string, flags ...string) {
	w.T.Helper()
	w.Opty("wait", w.Start(serve(port), flags...), "--for", "listening").OK()
}

// freePort stays below the ephemeral ports, which the kernel may hand out at any moment.
func freePort(t testing.TB) string {
	for range 100 {
		port := strconv.Itoa(10000 + rand.IntN(8000))
		if listener, err := net.Listen("tcp", "127.0.0.1:"+port); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatal("found no free port")
	return ""
}
