// Package settings checks with real package managers that the user's settings hold inside
// the sandbox as they do outside. Every registry is a mock on loopback.
package settings

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

// use puts one of the programs that install.sh installs on PATH under a name, and with it
// a current Node.js. The pattern is relative to the prefix.
func use(e *h.Env, name, pattern string) {
	e.T.Helper()
	prefix := os.Getenv("OPTY_TEST_MANAGERS")
	programs, _ := filepath.Glob(prefix + "/" + pattern)
	if prefix == "" || len(programs) == 0 {
		h.Skip(e.T, "%s is missing; run test/settings/install.sh PREFIX, and set OPTY_TEST_MANAGERS to that prefix", name)
	}
	bin := filepath.Dir(e.Write("~/.local/bin/.keep", ""))
	h.Must(e.T, os.Symlink(programs[0], bin+"/"+name))
	e.Vars = append(e.Vars, "PATH="+strings.Join([]string{h.Bin, bin, prefix + "/conda/bin", "/usr/bin", "/bin"}, ":"))
	e.Config("ro = [" + strconv.Quote(prefix) + "]")
}

// compare runs a script inside and then outside, each in a directory of its own with the
// files. Inside comes first, or it would find what it needs in the host's cache.
func compare(e *h.Env, files map[string]string, script, want string, flags ...string) {
	e.T.Helper()
	for _, side := range []string{"inside", "outside"} {
		e.Write(side+"/.keep", "")
		for name, content := range files {
			e.Write(side+"/"+name, content)
		}
	}
	inside := e.Inside("set -e; cd inside\n"+script, flags...).OK()
	h.Equal(e.T, inside.Stdout, want)
	h.Lacks(e.T, inside.Stderr, "not apply inside", "inside cannot")
	h.Equal(e.T, e.Outside("set -e; cd outside\n"+script).OK().Stdout, want)
	e.Inside("env | grep canary || find ~ -maxdepth 4 -type f -size -64k -not -path '*/code/app/*' | xargs grep -ls canary").Fails()
}

// A registry serves one package, whose version 2.0.0 is too new for any age limit.
type registry struct {
	URL, Address string
	// flags let a session reach it.
	flags []string
}

func serve(t *testing.T, handler http.HandlerFunc) registry {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	_, port, _ := net.SplitHostPort(server.Listener.Addr().String())
	return registry{server.URL, server.Listener.Addr().String(), []string{"--host-port", port}}
}

// npmRegistry serves greet under /main/, and @corp/tool only under /corp/.
func npmRegistry(t *testing.T) registry {
	packages := map[string]string{"main": "greet", "corp": "@corp/tool"}
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		place, rest, _ := strings.Cut(r.URL.Path[1:], "/")
		name := packages[place]
		switch {
		case name == "" || !strings.HasPrefix(rest, name):
			http.NotFound(w, r)
		case strings.HasSuffix(rest, ".tgz"):
			_, _ = w.Write(npmTarball(name, strings.TrimSuffix(rest[strings.LastIndex(rest, "-")+1:], ".tgz")))
		default:
			var versions []string
			for _, version := range []string{"1.0.0", "2.0.0"} {
				sum := sha512.Sum512(npmTarball(name, version))
				versions = append(versions, fmt.Sprintf(`%q: {"name": %q, "version": %[1]q, "dist": {"integrity": "sha512-%[3]s", "tarball": "http://%s/%s/%[2]s/-/%[6]s-%[1]s.tgz"}}`,
					version, name, base64.StdEncoding.EncodeToString(sum[:]), r.Host, place, path.Base(name)))
			}
			w.Header().Set("Content-Type", "application/json")
			_, _ = fmt.Fprintf(w, `{"name": %q, "dist-tags": {"latest": "2.0.0"}, "versions": {%s},
				"time": {"modified": "2099-01-01T00:00:00.000Z", "1.0.0": "2020-01-01T00:00:00.000Z", "2.0.0": "2099-01-01T00:00:00.000Z"}}`, name, strings.Join(versions, ","))
		}
	})
}

func npmTarball(name, version string) []byte {
	manifest := fmt.Sprintf(`{"name": %q, "version": %q}`, name, version)
	var data bytes.Buffer
	compressed := gzip.NewWriter(&data)
	archive := tar.NewWriter(compressed)
	_ = archive.WriteHeader(&tar.Header{Name: "package/package.json", Mode: 0o644, Size: int64(len(manifest))})
	_, _ = archive.Write([]byte(manifest))
	_ = archive.Close()
	_ = compressed.Close()
	return data.Bytes()
}
