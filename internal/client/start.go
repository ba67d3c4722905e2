package client

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/socket"
)

// supervisorVariables are all that a supervisor learns of its first caller.
var supervisorVariables = []string{"HOME", "USER", "LANG", "SHELL", "XDG_CONFIG_HOME", "XDG_STATE_HOME"}

// startSupervisor returns a connection to the one supervisor that results, however
// many clients try at once.
func startSupervisor(path string) (int, error) {
	if err := checkNoService(path); err != nil {
		return -1, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return -1, fmt.Errorf("start a supervisor: %w", err)
	}
	lock, err := os.OpenFile(path+".start", os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return -1, fmt.Errorf("start a supervisor: %w", err)
	}
	defer lock.Close()
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		err = unix.Flock(int(lock.Fd()), unix.LOCK_EX)
	}
	if fd, err := socket.Connect(path); !socket.IsAbsent(err) {
		return fd, err
	}
	if path == socket.InRuntimeDir() || path == socket.Fallback() {
		rememberLocations()
	}
	startErr := spawn(path)
	fd, err := socket.Connect(path)
	if err != nil {
		return -1, fmt.Errorf("start a supervisor: %w", cmp.Or(startErr, err))
	}
	return fd, nil
}

// checkNoService keeps an on-demand supervisor, which may have fewer limits, from
// standing in for one that was installed.
func checkNoService(path string) error {
	const unit = "opencode-pty-supervisor"
	if path == socket.System {
		return fmt.Errorf("the system service does not answer on %s; start it (with systemd: sudo systemctl start %s)", path, unit)
	}
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), os.Getenv("HOME")+"/.config")
	if _, err := os.Lstat(config + "/systemd/user/sockets.target.wants/" + unit + ".socket"); err == nil && (path == socket.InRuntimeDir() || path == socket.InLoginDir()) {
		return fmt.Errorf("your user service does not answer on %s; run: systemctl --user restart %s.socket", path, unit)
	}
	return nil
}

// spawn returns when the supervisor listens, or has said why it cannot.
func spawn(path string) error {
	program, err := install.Find(install.Supervisor)
	if err != nil {
		return err
	}
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	messages, stderr, err := os.Pipe()
	if err != nil {
		return err
	}
	defer messages.Close()

	env := []string{}
	for _, name := range supervisorVariables {
		if value, ok := os.LookupEnv(name); ok {
			env = append(env, name+"="+value)
		}
	}
	// Descriptors that we inherited would otherwise live as long as it does.
	_ = unix.CloseRange(3, ^uint(0), unix.CLOSE_RANGE_CLOEXEC)
	started := make(chan error)
	go func() {
		shedScheduling()
		process, err := os.StartProcess(program, []string{program, "--on-demand", "--socket", path}, &os.ProcAttr{
			Dir: "/", Env: env, Files: []*os.File{null, null, stderr}, Sys: &syscall.SysProcAttr{Setsid: true},
		})
		if started <- errors.Join(err, stderr.Close()); err == nil {
			_, _ = process.Wait() // should we outlive it
		}
	}()
	if err := <-started; err != nil {
		return err
	}
	if said, _ := io.ReadAll(messages); len(said) > 0 {
		return errors.New(strings.TrimPrefix(strings.TrimSpace(string(said)), install.Supervisor+": "))
	}
	return nil
}

// shedScheduling takes the goroutine's thread for good, and resets its processors
// and priority as far as it may. Every later caller's sessions inherit them.
func shedScheduling() {
	runtime.LockOSThread()
	var all unix.CPUSet
	all.Fill()
	_ = unix.SchedSetaffinity(0, &all)
	_ = unix.Setpriority(unix.PRIO_PROCESS, unix.Gettid(), 0)
}
