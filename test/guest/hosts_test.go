//go:build hosts

package guest

import (
	"cmp"
	"os"
	"testing"

	"opencode-pty-supervisor/test/harness"
)

// These guests are too slow for CI. `make test-hosts` runs them, one after the other.

// TestHosts runs opty under other people's programs: runit, rpm, AppArmor and Podman.
// It also measures what the shipped CPU weight does.
func TestHosts(t *testing.T) {
	needTools(t)
	harness.Need(t, "qemu-system-x86_64", "qemu-system-x86")
	payload, dist := buildPayload(t, "amd64", "guest,hosts", "./test/guest/inside"), t.TempDir()
	build(t, "make", "dist", "DIST="+dist, "ARCHES=amd64", "VERSION=v1.2.3")
	build(t, "cp", dist+"/opty-1.2.3-1.x86_64.rpm", "deploy/pod.yaml", payload)
	boot(t, payload, cmp.Or(os.Getenv("OPTY_GUEST_RUN"), "^TestHost"),
		"VM_SUITE=trixie", "VM_MEM=1024", "VM_PACKAGES=apparmor runit rpm podman crun catatonit uidmap").check(t)
}

func TestArm64(t *testing.T) {
	needTools(t)
	harness.Need(t, "qemu-system-aarch64", "qemu-system-arm")
	payload := buildPayload(t, "arm64", "guest,hosts", "./test/guest/inside", "./test/containment", "./test/core")
	// The core tests find their files as they would in a checkout.
	build(t, "cp", "-r", "--parents", "go.mod", "test/core/testdata", payload)
	boot(t, payload, cmp.Or(os.Getenv("OPTY_GUEST_RUN"), "^Test(Arm64|Containment)"),
		"VM_ARCH=arm64", "VM_SUITE=trixie", "VM_MEM=2048", "VM_PACKAGES=nodejs mount diffutils").check(t)
}
