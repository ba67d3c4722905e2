// Package agents runs the real Claude Code, Codex and Gemini CLI through `opty agent`, against a
// scripted model. They are the copies in tools/, and get a scratch home and dummy keys. The tests
// run in a network namespace that has only loopback.
package agents

import (
	"fmt"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
)

// packages is a node_modules that every user can read. It is empty until the tests are offline.
var packages = os.Getenv("OPTY_TEST_AGENTS_OFFLINE")

func TestMain(m *testing.M) {
	if packages != "" {
		h.Main(m)
	}
	status, err := offline()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		h.Main(m) // each test then skips
	}
	os.Exit(status)
}

// offline runs this program again. Root binds the packages elsewhere, since another user may be unable to read the checkout.
func offline() (status int, err error) {
	here, _ := os.Getwd()
	dir := here + "/tools/node_modules"
	if err := unix.Access(dir+"/@openai/codex", unix.F_OK); err != nil {
		return 0, fmt.Errorf("the agents are not installed: %w", err)
	}
	flags, script := []string{"--net", "--map-current-user", "--keep-caps"}, `ip link set lo up && exec setpriv --inh-caps=-all --ambient-caps=-all "$@"`
	if os.Geteuid() == 0 {
		if dir, err = os.MkdirTemp("", "opty-agents-"); err != nil {
			return 0, err
		}
		defer os.Remove(dir)
		flags, script = []string{"--net", "--mount"}, `mount --bind tools/node_modules "$OPTY_TEST_AGENTS_OFFLINE" && `+script
	}
	if err := exec.Command("unshare", append(flags, "ip", "link", "set", "lo", "up")...).Run(); err != nil {
		return 0, fmt.Errorf("make a network namespace: %w", err)
	}
	cmd := exec.Command("unshare", append(append(flags, "sh", "-c", script, "sh"), os.Args...)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "OPTY_TEST_AGENTS_OFFLINE="+dir), os.Stdout, os.Stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		return 0, err
	}
	return cmd.ProcessState.ExitCode(), nil
}
