// Package release checks today's code against every commit in releases.txt: the
// exported API, what the programs offer, and what the release stored. The released
// plugin is tested in plugin/test/release.test.ts.
package release

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	h "opencode-pty-supervisor/test/harness"
)

func TestMain(m *testing.M) { h.Main(m) }

const (
	supervisor = "opencode-pty-supervisor"
	launcher   = "opencode-pty-launcher"
	helper     = "opencode-pty-client"
	mcpServer  = "opencode-pty-mcp"
)

// releasedVersion begins the version that build.sh gives a release's programs.
const releasedVersion = "released-"

type release struct {
	source string
	// whole holds the five released programs. mixed holds the three released
	// clients, beside today's supervisor and launcher.
	whole, mixed string
}

var errNoHistory = errors.New("git history is needed")

var buildReleases = sync.OnceValues(func() ([]string, error) {
	var complaint strings.Builder
	cmd := exec.Command("./build.sh")
	cmd.Stderr = &complaint
	output, err := cmd.Output()
	if cmd.ProcessState.ExitCode() == 3 {
		err = errNoHistory
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, strings.TrimSpace(complaint.String()))
	}
	if len(output) == 0 {
		return nil, errors.New("releases.txt lists no commit")
	}
	return strings.Split(strings.TrimSpace(string(output)), "\n"), nil
})

func eachRelease(t *testing.T, test func(t *testing.T, r release)) {
	t.Parallel()
	h.Need(t, "make", "make")
	sources, err := buildReleases()
	if errors.Is(err, errNoHistory) {
		h.Skip(t, "%v", err)
	}
	h.Must(t, err)
	for _, source := range sources {
		t.Run(fmt.Sprintf("%.7s", filepath.Base(source)), func(t *testing.T) { test(t, install(t, source)) })
	}
}

// install copies a release's programs to where every user can read them.
func install(t *testing.T, source string) release {
	dir, err := os.MkdirTemp("", "opty-release-")
	h.Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	r := release{source, dir + "/whole", dir + "/mixed"}
	h.Must(t, exec.Command("cp", "-R", source+"/bin", r.whole).Run())
	h.Must(t, os.Mkdir(r.mixed, 0o755))
	// A program looks for the others beside its real path. A hard link therefore
	// finds those in mixed, and a symlink those beside its target.
	for _, name := range []string{"opty", helper, mcpServer} {
		h.Must(t, os.Link(r.whole+"/"+name, r.mixed+"/"+name))
	}
	for _, name := range []string{supervisor, launcher} {
		h.Must(t, os.Symlink(h.Bin+"/"+name, r.mixed+"/"+name))
	}
	h.Must(t, exec.Command("chmod", "-R", "a+rX", dir).Run())
	return r
}
