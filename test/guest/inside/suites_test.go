//go:build guest

package inside

import (
	"strings"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func runSuite(t *testing.T, e *harness.Env, script string) {
	e.Vars = append(e.Vars, "OPTY_TEST_BIN="+harness.Bin)
	r := e.Outside(script + " -test.v")
	harness.Contains(t, r.OK().Stdout, "--- PASS")
	for line := range strings.Lines(r.Stdout) {
		if strings.Contains(line, "--- SKIP") {
			t.Log(line)
		}
	}
	t.Logf("%d passed", strings.Count(r.Stdout, "--- PASS"))
}

// TestContainment runs as an ordinary user who has a cgroup, as on a desktop.
func TestContainment(t *testing.T) {
	runSuite(t, asRoot(t), `g=`+cgroups+`/desktop; mkdir $g && chown -R tester $g && echo 0 >$g/cgroup.procs && cd /home/tester &&
		HOME=/home/tester exec setpriv --reuid 1000 --regid 1000 --clear-groups /payload/containment.test`)
}

// TestPeer matters on Linux 6.1, which has no SO_PEERPIDFD.
func TestPeer(t *testing.T) { runSuite(t, asRoot(t), "/payload/peer.test") }

func TestCgroup(t *testing.T) { runSuite(t, asRoot(t), "/payload/cgroup.test") }
