package network

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

const mapAPI = `add_hosts = ["api.test:127.0.0.1"]` + "\n"

func TestAllowCoversOneNameAndPort(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		port, other := loopback.Server(t), loopback.Server(t)
		flags := []string{"--add-host", "api.test:127.0.0.1", "--add-host", "web.test:127.0.0.1", "--allow", "api.test:" + port}
		harness.Equal(t, e.Inside(get("api.test", port), flags...).OK().Stdout, "host")
		e.Inside(get("web.test", port), flags...).Exits(couldNotResolve)
		harness.Equal(t, e.Outside(get("127.0.0.1", other)).OK().Stdout, "host")
		e.Inside(get("api.test", other), flags...).Exits(couldNotConnect)
	})
}

// A workspace's loopback carries packets that are larger than an IP header can say.
func TestABulkUploadArrivesWhole(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body)
		_, _ = fmt.Fprintf(w, "%x", sum.Sum(nil))
	}))
	t.Cleanup(server.Close)
	eachUser(t, func(t *testing.T, e *harness.Env) {
		const post = `/usr/bin/python3 -c 'import random, urllib.request as r; print(r.urlopen("http://%s:%s", random.Random(1).randbytes(32 << 20)).read())'`
		port := loopback.PortOf(server.Listener)
		inside := e.Inside(fmt.Sprintf(post, "api.test", port), "--add-host", "api.test:127.0.0.1", "--allow", "api.test:"+port)
		harness.Equal(t, inside.OK().Stdout, e.Outside(fmt.Sprintf(post, "127.0.0.1", port)).OK().Stdout)
	})
}

func TestWildcardCoversTheNamesBeneath(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		port := loopback.Server(t)
		e.Config(`add_hosts = ["a.b.corp.test:127.0.0.1", "corp.test:127.0.0.1", "notcorp.test:127.0.0.1"]`)
		harness.Equal(t, e.Inside(get("a.b.corp.test", port), "--allow", "*.corp.test:"+port).OK().Stdout, "host")
		for _, host := range []string{"corp.test", "notcorp.test"} {
			e.Inside(get(host, port), "--allow", "*.corp.test:"+port).Exits(couldNotResolve)
		}
	})
}

func TestFlagGrantEndsWithItsSession(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		harness.Must(t, err)
		defer listener.Close()
		e.Config(mapAPI)
		e.Write("client.py", `
import socket, sys
conn = socket.create_connection(("api.test", int(sys.argv[1])))
print(conn.recv(5).decode(), flush=True)
try:
    conn.recv(1)
except ConnectionResetError:
    pass
print("closed")
`)
		go func() {
			if conn, err := listener.Accept(); err == nil {
				defer conn.Close()
				_, _ = io.WriteString(conn, "hello")
				_, _ = io.Copy(io.Discard, conn)
			}
		}()
		holder := e.Start("cat", "--allow", "api.test:"+loopback.PortOf(listener))
		client := e.Spawn(e.Command("opty", "run", "/usr/bin/python3", "client.py", loopback.PortOf(listener)))
		harness.Equal(t, client.Line(), "hello")

		e.Opty("kill", holder).OK()
		harness.Equal(t, client.Line(), "closed")
		e.Inside(get("api.test", loopback.PortOf(listener))).Exits(couldNotResolve)
	})
}

func TestAllowChangesARunningWorkspace(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		port := loopback.Server(t)
		e.Config(mapAPI)
		fetch := get("api.test", port)
		job := e.Spawn(e.Command("opty", "run", "sh", "-c", fetch+"; echo $?; read go; "+fetch))
		harness.Equal(t, job.Line(), fmt.Sprint(couldNotResolve))
		e.Opty("allow", "api.test:"+port).OK()
		harness.Must(t, job.Stdin.Close())
		harness.Equal(t, job.Finish().OK().Stdout, "host")

		e.Opty("shutdown").OK()
		e.Inside(fetch).Exits(couldNotResolve)
	})
}

func TestSavedRuleLastsForItsProjectOnly(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		port := loopback.Server(t)
		e.Config(mapAPI)
		e.Opty("allow", "--save", "api.test:"+port).OK()
		e.Opty("shutdown").OK()
		harness.Equal(t, e.Inside(get("api.test", port)).OK().Stdout, "host")
		e.Inside(get("api.test", port), "--project", filepath.Dir(e.Write("~/code/other/file", ""))).Exits(couldNotResolve)
	})
}

func TestBlockedLookupIsNamedAndListed(t *testing.T) {
	eachUser(t, func(t *testing.T, e *harness.Env) {
		harness.Contains(t, e.Inside(get("blocked.test", "80")).Exits(couldNotResolve).Stderr, "opty allow blocked.test")
		harness.Lacks(t, e.Inside(get("blocked.test", "80")+" || true").OK().Stderr, "opty allow")
		harness.Lacks(t, e.Inside("false").Exits(1).Stderr, "blocked.test")
		harness.Contains(t, e.Opty("denials").OK().Stdout, "blocked.test", "not allowed")

		e.Inside("getent ahostsv4 $(seq -f 'host%g.test' 200)").Fails()
		var denials []api.Denial
		harness.Must(t, json.Unmarshal([]byte(e.Opty("denials", "--json").OK().Stdout), &denials))
		harness.Equal(t, len(denials), 128)
		harness.Equal(t, denials[127].Host, "host200.test")
	})
}

func TestProxyCarriesAllowedConnections(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	harness.Need(t, "curl", "curl")
	e := harness.New(t)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, stream, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n")
		if _, err := http.ReadRequest(stream.Reader); err == nil {
			_, _ = fmt.Fprintf(conn, "HTTP/1.0 200 OK\r\n\r\n%s %s %s", r.Method, r.Host, r.Header.Get("Proxy-Authorization"))
		}
	}))
	defer proxy.Close()
	e.Config(fmt.Sprintf("proxy = \"http://user:canary@%s\"\nallow = [\"api.test\"]\n", proxy.Listener.Addr()))
	// The supervisor checks the name's address first. These files keep it from asking DNS.
	e.Write("~/hosts", "192.0.2.1 api.test\n")
	e.Write("~/nsswitch.conf", "hosts: files\n")
	e.SuperviseWith(e.Command("unshare", "--mount", "sh", "-c", `mount --bind ~/hosts /etc/hosts &&
		mount --bind ~/nsswitch.conf /etc/nsswitch.conf && exec opencode-pty-supervisor --socket "$OPTY_SOCKET"`))

	harness.Equal(t, e.Inside(get("api.test", "80")).OK().Stdout, "CONNECT api.test:80 Basic dXNlcjpjYW5hcnk=")
	e.Inside(get("web.test", "80")).Exits(couldNotResolve)
	harness.Lacks(t, e.Opty("policy").OK().Stdout+e.Inside("env").OK().Stdout, "canary")
}
