package seccomp

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	bad     = math.MaxUint32 // as a descriptor, an address, flags or a type
	reaches = unix.Errno(0)
)

// Each probe has an invalid argument, so it does nothing if it reaches the kernel.
var probes = []struct {
	name            string
	call            uintptr
	args            [3]uintptr
	normal, nesting unix.Errno
}{
	{"TCGETS", unix.SYS_IOCTL, [3]uintptr{bad, unix.TCGETS}, reaches, reaches},
	{"TIOCSTI", unix.SYS_IOCTL, [3]uintptr{bad, unix.TIOCSTI}, unix.EPERM, unix.EPERM},
	{"TIOCSTI with high bits", unix.SYS_IOCTL, [3]uintptr{bad, 1<<32 | unix.TIOCSTI}, unix.EPERM, unix.EPERM},
	{"TIOCLINUX", unix.SYS_IOCTL, [3]uintptr{bad, unix.TIOCLINUX}, unix.EPERM, unix.EPERM},
	{"TIOCSETD", unix.SYS_IOCTL, [3]uintptr{bad, unix.TIOCSETD}, unix.EPERM, unix.EPERM},
	{"AF_UNIX", unix.SYS_SOCKET, [3]uintptr{unix.AF_UNIX, bad}, reaches, reaches},
	{"AF_INET6", unix.SYS_SOCKET, [3]uintptr{unix.AF_INET6, bad}, reaches, reaches},
	{"AF_VSOCK", unix.SYS_SOCKET, [3]uintptr{unix.AF_VSOCK, bad}, unix.EAFNOSUPPORT, unix.EAFNOSUPPORT},
	{"AF_ALG", unix.SYS_SOCKET, [3]uintptr{unix.AF_ALG, bad}, unix.EAFNOSUPPORT, unix.EAFNOSUPPORT},
	{"AF_TIPC pair", unix.SYS_SOCKETPAIR, [3]uintptr{unix.AF_TIPC, bad}, unix.EAFNOSUPPORT, unix.EAFNOSUPPORT},
	{"netlink route", unix.SYS_SOCKET, [3]uintptr{unix.AF_NETLINK, bad, unix.NETLINK_ROUTE}, reaches, reaches},
	{"netfilter", unix.SYS_SOCKET, [3]uintptr{unix.AF_NETLINK, bad, unix.NETLINK_NETFILTER}, unix.EAFNOSUPPORT, unix.EAFNOSUPPORT},
	{"clone user", unix.SYS_CLONE, [3]uintptr{unix.CLONE_NEWUSER | unix.CLONE_FS}, unix.EPERM, reaches},
	{"clone mount", unix.SYS_CLONE, [3]uintptr{unix.CLONE_NEWNS | unix.CLONE_FS}, unix.EPERM, unix.EPERM},
	{"unshare network", unix.SYS_UNSHARE, [3]uintptr{unix.CLONE_NEWNET | 1}, unix.EPERM, reaches},
	{"unshare cgroup", unix.SYS_UNSHARE, [3]uintptr{unix.CLONE_NEWCGROUP | 1}, unix.EPERM, unix.EPERM},
	{"clone3", unix.SYS_CLONE3, [3]uintptr{}, unix.ENOSYS, unix.ENOSYS},
	{"setns", unix.SYS_SETNS, [3]uintptr{bad}, unix.EPERM, unix.EPERM},
	{"chroot", unix.SYS_CHROOT, [3]uintptr{}, unix.EPERM, reaches},
	{"mount", unix.SYS_MOUNT, [3]uintptr{}, unix.EPERM, unix.EPERM},
	{"open_tree", unix.SYS_OPEN_TREE, [3]uintptr{bad, 0, bad}, unix.EPERM, unix.EPERM},
	{"io_uring", unix.SYS_IO_URING_ENTER, [3]uintptr{bad}, unix.ENOSYS, unix.ENOSYS},
	{"bpf", unix.SYS_BPF, [3]uintptr{bad}, unix.EPERM, unix.EPERM},
	{"keyctl", unix.SYS_KEYCTL, [3]uintptr{bad}, unix.EPERM, unix.EPERM},
	{"userfaultfd", unix.SYS_USERFAULTFD, [3]uintptr{bad}, unix.EPERM, unix.EPERM},
	{"perf_event_open", unix.SYS_PERF_EVENT_OPEN, [3]uintptr{}, unix.EPERM, unix.EPERM},
	{"ptrace", unix.SYS_PTRACE, [3]uintptr{unix.PTRACE_PEEKDATA, bad}, reaches, reaches},
	{"memfd_create", unix.SYS_MEMFD_CREATE, [3]uintptr{0, bad}, reaches, reaches},
	{"fchmodat2", unix.SYS_FCHMODAT2, [3]uintptr{bad}, reaches, reaches},
}

func TestLoad(t *testing.T) {
	for name, profile := range map[string]Profile{"default": Default, "nested": Nested} {
		t.Run(name, func(t *testing.T) {
			if inChild(t) {
				checkLoad(t, profile)
			}
		})
	}
}

func checkLoad(t *testing.T, profile Profile) {
	control := probe()
	loaded, fromOlderThread := make(chan struct{}), make(chan []unix.Errno)
	go func() {
		runtime.LockOSThread()
		fromOlderThread <- nil
		<-loaded
		fromOlderThread <- probe()
	}()
	<-fromOlderThread
	if err := profile.Load(); err != nil {
		t.Fatal(err)
	}
	close(loaded)

	for _, got := range [][]unix.Errno{probe(), <-fromOlderThread} {
		for i, p := range probes {
			want := p.normal
			if profile == Nested {
				want = p.nesting
			}
			switch want {
			case reaches:
				want = control[i]
			case control[i]:
				t.Logf("%s: inconclusive, since this host says %q without the filter", p.name, want)
			}
			if got[i] != want {
				t.Errorf("%s: got %q, want %q", p.name, got[i], want)
			}
		}
	}
	threads, _ := filepath.Glob("/proc/self/task/*/status")
	for _, path := range threads {
		status, err := os.ReadFile(path)
		if err == nil && !strings.Contains(string(status), "NoNewPrivs:\t1\nSeccomp:\t2\n") {
			t.Errorf("a thread is not confined:\n%s", status)
		}
	}
}

func probe() []unix.Errno {
	errnos := make([]unix.Errno, len(probes))
	for i, p := range probes {
		_, _, errnos[i] = unix.RawSyscall6(p.call, p.args[0], p.args[1], p.args[2], 0, 0, 0)
	}
	return errnos
}

// inChild runs the test again in a process of its own, since a filter is for good.
func inChild(t *testing.T) bool {
	const variable = "SECCOMP_TEST_CHILD"
	if os.Getenv(variable) != "" {
		return true
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	out, err := child.CombinedOutput()
	t.Logf("%s", out)
	if err != nil {
		t.Fatal(err)
	}
	return false
}

// Each filter goes on a thread that ends with its goroutine.
func BenchmarkLoad(b *testing.B) {
	program := Default.Program()
	header := unix.SockFprog{Len: uint16(len(program)), Filter: &program[0]}
	done := make(chan unix.Errno)
	for b.Loop() {
		go func() {
			runtime.LockOSThread()
			_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) // a failure shows as EACCES below
			_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, uintptr(unsafe.Pointer(&header)))
			done <- errno
		}()
		if errno := <-done; errno != 0 {
			b.Fatal(errno)
		}
	}
	b.ReportMetric(float64(len(program)), "instructions")
}
