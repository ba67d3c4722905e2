//go:build guest

package inside

import (
	"os/exec"
	"strings"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// runSuite does without the harness's commands, whose patience is for one step.
func runSuite(t *testing.T, script string) {
	output, err := exec.Command("sh", "-c", script+" -test.v").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	harness.Contains(t, string(output), "--- PASS")
	harness.Lacks(t, string(output), "--- SKIP")
	t.Logf("%d passed", strings.Count(string(output), "--- PASS"))
}

// TestContainment runs as an ordinary user who has a cgroup, as on a desktop.
func TestContainment(t *testing.T) {
	runSuite(t, `g=`+cgroups+`/desktop; mkdir $g && chown -R tester $g && echo 0 >$g/cgroup.procs && cd /home/tester &&
		HOME=/home/tester exec setpriv --reuid 1000 --regid 1000 --clear-groups /payload/containment.test`)
}

// TestPeer matters on Linux 6.1, which has no SO_PEERPIDFD.
func TestPeer(t *testing.T) { runSuite(t, "/payload/peer.test") }

func TestCgroup(t *testing.T) { runSuite(t, "/payload/cgroup.test") }
