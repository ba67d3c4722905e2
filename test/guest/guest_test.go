// Package guest boots stock Debian kernels under QEMU, and runs in them what a
// build host cannot or must not: systemd, real limits, fork storms.
package guest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"opencode-pty-supervisor/test/harness"
)

// suites are the test packages that go into the guest. inside runs the others.
var suites = []string{"./test/guest/inside", "./test/containment", "./internal/supervisor/peer", "./cgroup"}

// TestGuest passes OPTY_GUEST_RUN to the guest as its -test.run.
func TestGuest(t *testing.T) {
	if testing.Short() {
		harness.Skip(t, "the guests are left out by -short")
	}
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	for _, tool := range [][2]string{
		{"qemu-system-x86_64", "qemu-system-x86"}, {"fakeroot", "fakeroot"}, {"mkfs.ext4", "e2fsprogs"}, {"xz", "xz-utils"}, {"make", "make"}, {"apt-get", "apt"},
	} {
		harness.Need(t, tool[0], tool[1])
	}
	payload := buildPayload(t)
	// QEMU ends before the test's own time does, so that its output is shown.
	patience := time.Hour
	if deadline, ok := t.Deadline(); ok {
		patience = max(time.Until(deadline)-10*time.Second, time.Second)
	}
	results := map[string]chan result{"bookworm": make(chan result, 1), "trixie": make(chan result, 1)}
	for release, done := range results {
		if only := os.Getenv("VM_SUITE"); only != "" && only != release {
			delete(results, release)
			continue
		}
		go func() { done <- boot(release, payload, patience) }()
	}
	for release, done := range results {
		t.Run(release, func(t *testing.T) {
			r := <-done
			t.Log("\n" + r.output)
			harness.Must(t, r.err)
			harness.Contains(t, r.output, "--- PASS")
		})
	}
}

type result struct {
	output string
	err    error
}

func boot(release, payload string, patience time.Duration) result {
	cmd := exec.Command("./vm.sh", payload, "sh", "-c", `cp -a root/usr / && OPTY_TEST_BIN=/payload/bin exec ./inside.test "$@"`,
		"sh", "-test.v", "-test.run="+os.Getenv("OPTY_GUEST_RUN"))
	// Emulated processors spin on one another when the host is short of real ones.
	cpus := min(max(runtime.NumCPU()/2, 1), 2)
	cmd.Env = append(os.Environ(), "VM_SUITE="+release, "VM_CPUS="+strconv.Itoa(cpus), "VM_MEM=768", "VM_TIMEOUT="+strconv.Itoa(int(patience.Seconds())))
	output, err := cmd.CombinedOutput()
	return result{string(output), err}
}

// buildPayload installs opty as a package would, beside the compiled tests.
func buildPayload(t *testing.T) string {
	payload, checkout := t.TempDir(), harness.Checkout(t)
	run := func(argv ...string) {
		cmd := exec.Command(argv[0], argv[1:]...)
		cmd.Dir, cmd.Env = checkout, append(os.Environ(), "CGO_ENABLED=0")
		if argv[0] == "go" {
			cmd.Env = append(cmd.Env, "GOARCH=amd64")
		}
		if output, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, output)
		}
	}
	run("make", "install", "PREFIX=/usr", "DESTDIR="+payload+"/root", "STAGE="+t.TempDir(), "STAGE_ARCH=amd64")
	run(append([]string{"go", "test", "-c", "-vet=off", "-tags=guest", "-trimpath", "-ldflags=-s -w", "-o", payload + "/"}, suites...)...)

	harness.Must(t, os.Mkdir(payload+"/bin", 0o755))
	programs, _ := filepath.Glob(payload + "/root/usr/libexec/*")
	for _, program := range append(programs, payload+"/root/usr/bin/opty") {
		harness.Must(t, os.Symlink(strings.TrimPrefix(program, payload+"/root"), payload+"/bin/"+filepath.Base(program)))
	}
	return payload
}
