package sandbox

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// explain adds the likely cause and the fix to an error about running short.
func explain(err error) error {
	var hint string
	switch {
	case errors.Is(err, unix.EMFILE), errors.Is(err, unix.ENFILE):
		hint = "The supervisor is out of file descriptors: end some sessions, or raise its limit (ulimit -n, LimitNOFILE=)"
	case errors.Is(err, unix.EAGAIN):
		hint = hintNoProcesses
	case errors.Is(err, io.EOF), errors.Is(err, unix.ECONNRESET), errors.Is(err, unix.EPIPE):
		// A Go program that cannot make a thread dies without a word.
		hint = "The likely cause: " + hintNoProcesses
	case errors.Is(err, unix.ENOSPC):
		hint = "A disk is full, or a limit under /proc/sys/user is used up: end some sessions, or raise it"
	default:
		return err
	}
	return fmt.Errorf("%w. %s", err, hint)
}

// explainNamespaces does the same for a workspace that could not be made.
func explainNamespaces(err error) error { return explainNamespacesBy(err, sysctl) }

func explainNamespacesBy(err error, sysctl func(name string) string) error {
	var hint string
	switch {
	case sysctl("user/max_user_namespaces") == "0":
		hint = "User namespaces are switched off: run `sudo sysctl user.max_user_namespaces=16384`, and keep that in /etc/sysctl.d"
	case !errors.Is(err, unix.EPERM) && !errors.Is(err, unix.EACCES):
		return explain(err)
	case sysctl("kernel/unprivileged_userns_clone") == "0":
		hint = "User namespaces are switched off: run `sudo sysctl kernel.unprivileged_userns_clone=1`, and keep that in /etc/sysctl.d"
	case sysctl("kernel/apparmor_restrict_unprivileged_userns") == "1":
		hint = "AppArmor restricts user namespaces here: load opty's profile with `opty setup apparmor | sudo tee /etc/apparmor.d/opencode-pty && sudo apparmor_parser -r /etc/apparmor.d/opencode-pty`, then run `opty shutdown`"
	default:
		hint = "Something forbids user namespaces here: a chroot, a unit's RestrictNamespaces=, or a container (Docker and Podman need --security-opt seccomp=unconfined --security-opt apparmor=unconfined)"
	}
	return fmt.Errorf("%w. %s", err, hint)
}

const (
	hintMaskedProc = "Parts of the host's /proc are masked, so the kernel refuses a fresh one: in Docker add --security-opt systempaths=unconfined, " +
		"in Podman --security-opt unmask=ALL; in a unit, drop ProtectKernelTunables=, ProtectKernelLogs= and ProtectProc="
	hintNoProcesses = "No more processes can be started: end some sessions, or raise the supervisor's limit (ulimit -u, TasksMax=)"
	hintNoTerminals = "No terminal is left: end some sessions, or raise the sysctl kernel.pty.max"
)

func sysctl(name string) string {
	value, _ := os.ReadFile("/proc/sys/" + name)
	return strings.TrimSpace(string(value))
}
