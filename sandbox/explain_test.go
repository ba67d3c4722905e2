package sandbox

import (
	"errors"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestExplainNamespaces(t *testing.T) {
	for _, c := range []struct {
		errno               unix.Errno
		sysctl, value, want string
	}{
		{unix.ENOSPC, "user/max_user_namespaces", "0", "user.max_user_namespaces=16384"},
		{unix.ENOSPC, "user/max_user_namespaces", "10", "is used up"},
		{unix.EPERM, "kernel/unprivileged_userns_clone", "0", "unprivileged_userns_clone=1"},
		{unix.EACCES, "kernel/apparmor_restrict_unprivileged_userns", "1", "opty setup apparmor"},
		{unix.EAGAIN, "kernel/apparmor_restrict_unprivileged_userns", "1", "No more processes"},
		{unix.EPERM, "", "", "seccomp=unconfined"},
	} {
		err := explainNamespacesBy(c.errno, func(name string) string { return map[string]string{c.sysctl: c.value}[name] })
		if !errors.Is(err, c.errno) || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s=%s: %q is missing from: %v", c.sysctl, c.value, c.want, err)
		}
	}
}
