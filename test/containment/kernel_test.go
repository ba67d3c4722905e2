package containment

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
)

func TestHostSocketsAreOutOfReach(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		installProbe(t, e)
		for _, server := range [][2]string{{"unix", e.Dir + "/agent.sock"}, {"unix", "@" + e.Dir}, {"tcp", "127.0.0.1:0"}} {
			listener, err := net.Listen(server[0], server[1])
			h.Must(t, err)
			defer listener.Close()
			_ = os.Chmod(server[1], 0o666)
			dial := fmt.Sprintf("./probe probe dial %s %s", server[0], listener.Addr())
			h.Equal(t, e.Outside(dial).OK().Stdout, "<nil>\n")
			if got := e.Inside(dial).OK().Stdout; got != "ENOENT\n" && got != "ECONNREFUSED\n" {
				t.Errorf("%s gave %q inside", dial, got)
			}
		}
	})
}

func TestASessionCannotUseTheSupervisor(t *testing.T) {
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		other := h.NewAs(t, e.UID)
		other.Inside("true").OK()
		for _, target := range []*h.Env{e, other} {
			script := "env -u OPTY OPTY_SOCKET=" + target.Socket + " " + h.Bin + "/opty ls"
			e.Outside(script).OK()
			refused := e.Inside(script, "--ro", h.Bin, "--ro", target.Dir+"/run").Exits(125)
			h.Contains(t, refused.Stderr, "inside a sandbox cannot start or control sessions")
		}
	})
}

// Each call has invalid arguments, so the kernel refuses it too, in other words
// than the filter.
func TestSystemCallsAreFiltered(t *testing.T) {
	const badFD, badFlag = 1000, 1 << 31
	calls := map[string]struct {
		args   []uint64
		filter string
	}{
		"TIOCSTI":            {[]uint64{unix.SYS_IOCTL, badFD, unix.TIOCSTI}, "EPERM"},
		"TIOCSTI, high bits": {[]uint64{unix.SYS_IOCTL, badFD, unix.TIOCSTI | 1<<32}, "EPERM"},
		"TIOCLINUX":          {[]uint64{unix.SYS_IOCTL, badFD, unix.TIOCLINUX}, "EPERM"},
		"clone3":             {[]uint64{unix.SYS_CLONE3}, "ENOSYS"},
		"a user namespace":   {[]uint64{unix.SYS_UNSHARE, unix.CLONE_NEWUSER | 1}, "EPERM"},
		"a mount namespace":  {[]uint64{unix.SYS_UNSHARE, unix.CLONE_NEWNS | 1}, "EPERM"},
		"setns":              {[]uint64{unix.SYS_SETNS, badFD}, "EPERM"},
		"mount":              {[]uint64{unix.SYS_MOUNT}, "EPERM"},
		"open_tree":          {[]uint64{unix.SYS_OPEN_TREE, badFD, 0, badFlag}, "EPERM"},
		"keyctl":             {[]uint64{unix.SYS_KEYCTL, 9999}, "EPERM"},
		"AF_VSOCK":           {[]uint64{unix.SYS_SOCKET, unix.AF_VSOCK, badFlag}, "EAFNOSUPPORT"},
		"AF_ALG":             {[]uint64{unix.SYS_SOCKET, unix.AF_ALG, badFlag}, "EAFNOSUPPORT"},
	}
	h.EachUser(t, func(t *testing.T, e *h.Env) {
		installProbe(t, e)
		for name, call := range calls {
			script := "./probe probe call " + strings.Trim(fmt.Sprint(call.args), "[]")
			inside, outside := e.Inside(script).OK().Stdout, e.Outside(script).OK().Stdout
			if inside != call.filter+"\n" || outside == inside {
				t.Errorf("%s: %q inside and %q outside, want %s only inside", name, inside, outside, call.filter)
			}
		}
	})
}

func TestTheBrowserProfileNestsButNeverMounts(t *testing.T) {
	h.EachUser(t, func(_ *testing.T, e *h.Env) {
		e.Outside("unshare --user --pid --net --fork true && unshare --user --mount --propagation unchanged true").OK()
		e.Inside("unshare --user true").Fails()
		e.Inside("unshare --user --pid --net --fork true", "--profile", "browser").OK()
		e.Inside("unshare --user --mount --propagation unchanged true", "--profile", "browser").Fails()
		e.Inside("unshare --user --cgroup true", "--profile", "browser").Fails()
	})
}
