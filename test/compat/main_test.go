// Package compat runs real tools outside and inside the sandbox, as root and as
// an ordinary user, and compares. Every registry is a fixture on loopback.
package compat

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"testing"

	"opencode-pty-supervisor/test/harness"
	"opencode-pty-supervisor/test/loopback"
)

func TestMain(m *testing.M) { harness.Main(m) }

// files maps names to contents.
type files map[string]string

// compare runs a script on a copy of the files outside, then on another inside.
// Both must succeed, and print want.
func compare(e *harness.Env, tree files, script, want string, flags ...string) {
	e.T.Helper()
	for _, side := range []string{"outside", "inside"} {
		write(e, side, tree)
	}
	harness.Equal(e.T, e.Outside("set -e; cd outside\n"+script).OK().Stdout, want)
	harness.Equal(e.T, e.Inside("set -e; cd inside\n"+script, flags...).OK().Stdout, want)
}

func write(e *harness.Env, dir string, tree files) {
	e.Write(dir+"/.keep", "")
	for name, content := range tree {
		e.Write(dir+"/"+name, content)
	}
}

// need takes pairs of a program and its Debian package.
func need(t *testing.T, pairs ...string) {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		harness.Need(t, pairs[i], pairs[i+1])
	}
}

func onPath(e *harness.Env, dirs string) {
	e.Vars = append(e.Vars, "PATH="+dirs+":"+e.Outside(`printf %s "$PATH"`).OK().Stdout)
}

// fingerprint changes when anything beneath the directories does.
func fingerprint(e *harness.Env, dirs string) string {
	return e.Outside("find " + dirs + ` -printf '%p %m %s %T@\n' | sort`).OK().Stdout
}

// A registry serves files, which may name its URL.
type registry struct {
	*httptest.Server
	port string
}

func newRegistry(t *testing.T, content func(url string) files) registry {
	server := httptest.NewUnstartedServer(nil)
	served := content("http://" + server.Listener.Addr().String())
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, found := served[r.URL.Path]
		if !found {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, body)
	})
	server.Start()
	t.Cleanup(server.Close)
	return registry{server, loopback.PortOf(server.Listener)}
}

func tarball(t *testing.T, prefix string, tree files) string {
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	archive := tar.NewWriter(compressed)
	for name, content := range tree {
		harness.Must(t, archive.WriteHeader(&tar.Header{Name: prefix + name, Mode: 0o755, Size: int64(len(content))}))
		_, err := io.WriteString(archive, content)
		harness.Must(t, err)
	}
	harness.Must(t, archive.Close())
	harness.Must(t, compressed.Close())
	return data.String()
}

func zipped(t *testing.T, prefix string, tree files) string {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for name, content := range tree {
		file, err := archive.Create(prefix + name)
		harness.Must(t, err)
		_, err = io.WriteString(file, content)
		harness.Must(t, err)
	}
	harness.Must(t, archive.Close())
	return data.String()
}

// asTester runs a script as the user who runs the tests, in that user's environment.
func asTester(t *testing.T, script string, args ...string) string {
	t.Helper()
	cmd := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, &stderr)
	}
	return string(bytes.TrimSpace(output))
}

// publicDir returns a temporary directory that every user can read.
func publicDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "opty-compat-")
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, os.RemoveAll(dir)) })
	harness.Must(t, os.Chmod(dir, 0o755))
	return dir
}
