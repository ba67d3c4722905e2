// Package layout enforces which package may import which.
package layout

import (
	"os/exec"
	"slices"
	"strings"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

const module = "opencode-pty-supervisor/"

// layers go from the bottom up. A package imports only from lower layers. One that is
// not listed belongs with the directory that holds it.
var layers = [][]string{
	{"wire", "seccomp", "cgroup", "deploy", "plugin", "internal/filelock", "internal/nofollow", "internal/pathname", "internal/roster", "internal/threads", "internal/version"},
	{"sandbox", "internal/api", "internal/install", "internal/printable", "internal/rewrite", "internal/socket", "internal/terminal"},
	{"internal/client", "internal/policy"},
	{"internal/project"},
	{"internal/workspace"},
	{"internal/session"},
	{"internal/agent"},
	{"internal/supervisor", "internal/cli"},
	{"cmd", "deploy/manual"},
}

// layerOf goes by the longest name that holds the package.
func layerOf(path string) (name string, layer int) {
	for i, names := range layers {
		for _, candidate := range names {
			if strings.HasPrefix(path+"/", module+candidate+"/") && len(candidate) > len(name) {
				name, layer = candidate, i
			}
		}
	}
	return name, layer
}

func list(t *testing.T, args ...string) []string {
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Env = h.Checkout(t), append(cmd.Environ(), "CGO_ENABLED=0")
	output, err := cmd.Output()
	h.Must(t, err)
	return strings.Split(strings.TrimSpace(string(output)), "\n")
}

func TestImportsPointDown(t *testing.T) {
	for _, line := range list(t, "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...") {
		paths := strings.Fields(line)
		name, layer := layerOf(paths[0])
		if strings.HasPrefix(paths[0], module+"test/") {
			continue
		}
		if name == "" {
			t.Errorf("%s is in no layer", paths[0])
		}
		for _, path := range paths[1:] {
			if other, otherLayer := layerOf(path); strings.HasPrefix(path, module) && other != name && (other == "" || otherLayer >= layer) {
				t.Errorf("%s must not import %s", paths[0], path)
			}
		}
	}
}

// These programs start for every command, and each library is paid for each time.
func TestWhatStartsOftenStaysLight(t *testing.T) {
	for program, allowed := range map[string][]string{
		"opencode-pty-launcher": {"golang.org/x/sys", "github.com/creack/pty"},
		"opencode-pty-client":   {"golang.org/x/sys", "golang.org/x/term"},
		"opty":                  {"golang.org/x/sys", "golang.org/x/term", "github.com/spf13/"},
	} {
		for _, path := range list(t, "-deps", "./cmd/"+program) {
			domain, _, _ := strings.Cut(path, "/")
			heavy := slices.Contains([]string{"net/http", "crypto/tls", module + "internal/policy"}, path)
			if heavy || strings.Contains(domain, ".") && !slices.ContainsFunc(allowed, func(prefix string) bool { return strings.HasPrefix(path, prefix) }) {
				t.Errorf("%s links %s", program, path)
			}
		}
	}
}
