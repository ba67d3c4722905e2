package peer

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/test/harness"
)

// TestMain doubles as a client, which connects and stays until its stdin ends.
func TestMain(m *testing.M) {
	if path := os.Getenv("PEER_TEST_SOCKET"); path != "" {
		_, err := socket.Connect(path)
		fmt.Println(err)
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	os.Exit(m.Run())
}

// connection returns our end, the client's PID, and a function that ends the client.
func connection(t *testing.T, as *syscall.Credential) (fd, pid int, end func()) {
	t.Helper()
	path := t.TempDir() + "/socket"
	listener, err := socket.Listen(path)
	harness.Must(t, err)
	defer unix.Close(listener)

	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.SysProcAttr = []string{"PEER_TEST_SOCKET=" + path}, &syscall.SysProcAttr{Credential: as}
	if as != nil {
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_DAC_OVERRIDE} // to get as far as the gate
	}
	job := (&harness.Env{T: t}).Spawn(cmd)
	harness.Equal(t, job.Line(), "<nil>")
	fd, _, err = unix.Accept4(listener, unix.SOCK_CLOEXEC)
	harness.Must(t, err)
	t.Cleanup(func() { _ = unix.Close(fd) })
	return fd, cmd.Process.Pid, func() { _, _ = job.Stdin.Close(), job.Wait() }
}

func refusal(pin Pin, fd int) string {
	p, err := NewGate(pin).Admit(fd)
	p.Close()
	return fmt.Sprint(err)
}

func TestAdmitsUntilThePeerIsGone(t *testing.T) {
	fd, pid, end := connection(t, nil)
	p, err := NewGate(Pin{}).Admit(fd)
	harness.Must(t, err)
	defer p.Close()
	harness.Equal(t, [3]int{p.PID, p.UID, p.GID}, [3]int{pid, os.Geteuid(), os.Getegid()})
	harness.Must(t, p.Recheck())

	end()
	harness.Equal(t, p.Recheck(), errGone)
	harness.Equal(t, refusal(Pin{}, fd), errGone.Error())
}

func TestRefusesOtherUsersAndGroups(t *testing.T) {
	harness.NeedRoot(t)
	fd, _, _ := connection(t, &syscall.Credential{Uid: harness.Ordinary, Gid: uint32(os.Getegid())})
	harness.Contains(t, refusal(Pin{}, fd), "not uid 4242")
	fd, _, _ = connection(t, &syscall.Credential{Gid: harness.Ordinary})
	harness.Contains(t, refusal(Pin{}, fd), "not gid 4242")
}

func TestPIDFile(t *testing.T) {
	harness.NeedRoot(t)
	fd, pid, _ := connection(t, nil)
	dir, ours := t.TempDir(), strconv.Itoa(pid)+"\n"
	write := func(name, text string, mode os.FileMode, uid int) {
		harness.Must(t, os.WriteFile(dir+"/"+name, []byte(text), mode))
		harness.Must(t, os.Chmod(dir+"/"+name, mode))
		harness.Must(t, os.Chown(dir+"/"+name, uid, 0))
	}
	write("good", ours, 0o644, 0)
	write("other", "1\n", 0o644, 0)
	write("empty", "", 0o644, 0)
	write("shared", ours, 0o664, 0)
	write("foreign", ours, 0o644, harness.Ordinary)
	harness.Must(t, os.Symlink("good", dir+"/link"))
	harness.Must(t, unix.Mkfifo(dir+"/fifo", 0o644))
	for name, want := range map[string]string{
		"good": "<nil>", "other": "not the main process", "empty": "not the main process", "fifo": "not the main process",
		"shared": "must belong to root", "foreign": "must belong to root", "link": "symbolic links", "missing": "no such file",
	} {
		harness.Contains(t, refusal(Pin{PIDFile: dir + "/" + name}, fd), want)
	}
}

func TestRefusesWhenTheUnitIsNotRunning(t *testing.T) {
	fd, _, _ := connection(t, nil)
	harness.Contains(t, refusal(Pin{Unit: "opty-test-absent.service"}, fd), "not running")
}

func TestUnitOf(t *testing.T) {
	for path, want := range map[string]string{
		"/system.slice/a.service":                        "a.service",
		"/a.slice/a-b.slice/a.service/worker":            "a.service",
		"/user.slice/user@1.service/app.slice/a.service": "user@1.service",
		"/system.slice":                                  "",
		"/":                                              "",
	} {
		harness.Equal(t, unitOf(path), want)
	}
}
