//go:build guest && hosts

package inside

import (
	"testing"

	"opencode-pty-supervisor/test/harness"
)

func TestArm64Machine(t *testing.T) {
	harness.Equal(t, harness.NewAs(t, tester).Inside("uname -m").OK().Stdout, "aarch64\n")
}

// TestArm64Core runs as root, so that each test also runs as an ordinary user.
func TestArm64Core(t *testing.T) { runSuite(t, "cd /payload/test/core && exec /payload/core.test") }
