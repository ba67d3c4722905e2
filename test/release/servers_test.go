package release

const python = "/usr/bin/python3"

func fetch(host, port string) string { return "curl -sS http://" + host + ":" + port + "/" }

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
