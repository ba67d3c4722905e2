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
	needTools(t)
	harness.Need(t, "qemu-system-x86_64", "qemu-system-x86")
	payload := buildPayload(t, "amd64", "guest", suites...)
	results := map[string]chan result{"bookworm": make(chan result, 1), "trixie": make(chan result, 1)}
	for release, done := range results {
		if only := os.Getenv("VM_SUITE"); only != "" && only != release {
			delete(results, release)
			continue
		}
		go func() { done <- boot(t, payload, os.Getenv("OPTY_GUEST_RUN"), "VM_SUITE="+release) }()
	}
	for release, done := range results {
		t.Run(release, func(t *testing.T) { (<-done).check(t) })
	}
}

func needTools(t *testing.T) {
	if testing.Short() {
		harness.Skip(t, "the guests are left out by -short")
	}
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin:/sbin")
	for _, tool := range [][2]string{{"fakeroot", "fakeroot"}, {"mkfs.ext4", "e2fsprogs"}, {"xz", "xz-utils"}, {"make", "make"}, {"apt-get", "apt"}} {
		harness.Need(t, tool[0], tool[1])
	}
}

type result struct {
	output string
	err    error
}

func (r result) check(t *testing.T) {
	t.Log("\n" + r.output)
	harness.Must(t, r.err)
	harness.Contains(t, r.output, "--- PASS")
}

// boot runs the tests that match a pattern in a guest with the given settings of vm.sh.
func boot(t *testing.T, payload, pattern string, settings ...string) result {
	// QEMU ends before the test's own time does, so that its output is shown.
	patience := time.Hour
	if deadline, ok := t.Deadline(); ok {
		patience = max(time.Until(deadline)-10*time.Second, time.Second)
	}
	cmd := exec.Command("./vm.sh", payload, "sh", "-c", `cp -a root/usr / && OPTY_TEST_BIN=/payload/bin exec ./inside.test "$@"`,
		"sh", "-test.v", "-test.run="+pattern)
	// Emulated processors spin on one another when the host is short of real ones.
	cpus := min(max(runtime.NumCPU()/2, 1), 2)
	cmd.Env = append(os.Environ(), "VM_CPUS="+strconv.Itoa(cpus), "VM_MEM=768", "VM_TIMEOUT="+strconv.Itoa(int(patience.Seconds())))
	cmd.Env = append(cmd.Env, settings...)
	output, err := cmd.CombinedOutput()
	return result{string(output), err}
}

// build runs a build tool in the checkout.
func build(t *testing.T, argv ...string) {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = harness.Checkout(t), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(argv, " "), err, output)
	}
}

// buildPayload installs opty as a package would, beside the compiled tests.
func buildPayload(t *testing.T, arch, tags string, packages ...string) string {
	payload := t.TempDir()
	build(t, "make", "install", "PREFIX=/usr", "DESTDIR="+payload+"/root", "STAGE="+t.TempDir(), "STAGE_ARCH="+arch)
	build(t, append([]string{"env", "GOARCH=" + arch, "go", "test", "-c", "-vet=off", "-tags=" + tags, "-trimpath", "-ldflags=-s -w", "-o", payload + "/"}, packages...)...)

	harness.Must(t, os.Mkdir(payload+"/bin", 0o755))
	programs, _ := filepath.Glob(payload + "/root/usr/libexec/*")
	for _, program := range append(programs, payload+"/root/usr/bin/opty") {
		harness.Must(t, os.Symlink(strings.TrimPrefix(program, payload+"/root"), payload+"/bin/"+filepath.Base(program)))
	}
	return payload
}
