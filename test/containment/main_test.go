// Package containment shows what a session cannot do, each time beside a control
// which shows that the same act succeeds outside. It needs only a shell and
// coreutils, so that it also runs in the guests.
package containment

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"syscall"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	h "opencode-pty-supervisor/test/harness"
)

// TestMain doubles as the probe that tests run inside and outside.
func TestMain(m *testing.M) {
	if len(os.Args) < 3 || os.Args[1] != "probe" {
		h.Main(m)
	}
	var errno syscall.Errno
	if err := probe(os.Args[2], os.Args[3:]); errors.As(err, &errno) {
		fmt.Println(unix.ErrnoName(errno))
	} else {
		fmt.Println(err)
	}
}

func probe(what string, args []string) error {
	switch what {
	case "dial":
		_, err := net.Dial(args[0], args[1])
		return err
	case "peek":
		buffer := make([]byte, 1)
		pid, _ := strconv.Atoi(args[0])
		local := []unix.Iovec{{Base: &buffer[0], Len: 1}}
		_, err := unix.ProcessVMReadv(pid, local, []unix.RemoteIovec{{Base: uintptr(unsafe.Pointer(nil)), Len: 1}}, 0)
		return err
	}
	var n [4]uintptr
	for i, arg := range args {
		value, _ := strconv.ParseUint(arg, 10, 64)
		n[i] = uintptr(value)
	}
	_, _, errno := unix.Syscall6(n[0], n[1], n[2], n[3], 0, 0, 0)
	return errno
}

// installProbe copies this program into the project, as ./probe.
func installProbe(t *testing.T, e *h.Env) {
	self, err := os.Open("/proc/self/exe")
	h.Must(t, err)
	defer self.Close()
	program, err := io.ReadAll(self)
	h.Must(t, err)
	h.Must(t, os.Chmod(e.Write("probe", string(program)), 0o755))
}
