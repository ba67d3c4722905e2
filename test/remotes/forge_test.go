package remotes

import (
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"

	"opencode-pty-supervisor/test/gitserver"
)

// A forge has the repositories app.git, lib.git and other.git, whose default branch is trunk. It
// runs as the tester.
type forge struct {
	t           *testing.T
	dir         string
	certificate string

	mu sync.Mutex
	// intercept, if set, may answer a request before its login is checked.
	intercept func(http.ResponseWriter, *http.Request) (answered bool)
}

func newForge(t *testing.T) *forge {
	f := &forge{t: t, dir: t.TempDir()}
	f.sh(`printf '[user]\nname = Forge\nemail = forge@example.com\n[receive]\nadvertisePushOptions\nautoGC = false\n[http]\nreceivepack\n[core]\nfsync = none\n' >.gitconfig
		git init -q --bare --template= -b trunk app.git
		{ printf 'commit refs/heads/trunk\ncommitter F <f@example.com> 1 +0000\ndata 1\n%s\nM 644 inline file\ndata 2\n%s\n' 1 1 2 2 3 3
			printf 'reset refs/heads/%s\nfrom refs/heads/trunk\n' main old; } | git -C app.git fast-import --quiet
		cp -r app.git lib.git; cp -r app.git other.git; : >requests`)
	return f
}

func (f *forge) sh(script string) string {
	f.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = f.dir, []string{"HOME=" + f.dir, "PATH=/usr/bin:/bin"}
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return strings.TrimSpace(string(output))
}

// refs lists those of app.git, with the subjects of their commits.
func (f *forge) refs() string {
	f.t.Helper()
	return strings.Join(strings.Fields(f.sh("git -C app.git for-each-ref --format='%(refname:short)=%(subject)'")), " ")
}

func (f *forge) commit(subject string) {
	f.t.Helper()
	f.sh("cd app.git && git update-ref HEAD $(git commit-tree -p HEAD -m " + subject + " HEAD:)")
}

// requests returns a line for each since the last call, with the version of the protocol.
func (f *forge) requests() string { return f.sh("cat requests; : >requests") }

func (f *forge) setIntercept(intercept func(http.ResponseWriter, *http.Request) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.intercept = intercept
}

func portOf(listener net.Listener) string { return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port) }

// serveHTTPS returns the origin of a server that wants the canary as the password.
func (f *forge) serveHTTPS(t *testing.T) string {
	server := httptest.NewUnstartedServer(f)
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	f.certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	return server.URL
}

func (f *forge) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	f.mu.Lock()
	intercept := f.intercept
	f.mu.Unlock()
	if intercept != nil && intercept(w, r) {
		return
	}
	if _, password, _ := r.BasicAuth(); password != canary {
		w.Header().Set("WWW-Authenticate", `Basic realm="forge"`)
		http.Error(w, "wrong password "+password, http.StatusUnauthorized)
		return
	}
	w.Header().Set("Set-Cookie", "login="+canary)
	f.backend(w, r)
}

func (f *forge) backend(w http.ResponseWriter, r *http.Request) { gitserver.HTTP(f.dir, w, r) }
