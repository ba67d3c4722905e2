package sandbox_test

import (
	"os"
	"testing"

	"opencode-pty-supervisor/sandbox"
)

// TestMain lets the test binary serve as the launcher program.
func TestMain(m *testing.M) {
	if os.Args[0] == "opencode-pty-launcher" {
		os.Exit(sandbox.Main())
	}
	m.Run()
}
