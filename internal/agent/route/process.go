package route

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

// execute runs the agent on our own terminal and in our process group, as if we were not there.
func (r *run) execute() (int, error) {
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP, unix.SIGTSTP)
	runtime.LockOSThread() // the parent-death signal follows this thread
	process, err := os.StartProcess(r.program, append([]string{r.program}, r.args...), &os.ProcAttr{
		Env: r.env, Files: []*os.File{os.Stdin, os.Stdout, os.Stderr}, Sys: &syscall.SysProcAttr{Pdeathsig: unix.SIGTERM},
	})
	if err != nil {
		return 0, fmt.Errorf("start %s: %w", r.agent.Title, err)
	}
	go func() {
		for sig := range signals {
			// The terminal has sent its signals to the agent too.
			if sig == unix.SIGTERM || sig == unix.SIGHUP || !hasTerminal() {
				_ = process.Signal(sig)
			}
		}
	}()
	for {
		var status unix.WaitStatus
		switch _, err := unix.Wait4(process.Pid, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return 0, err
		case status.Stopped() && hasTerminal(): // the shell watches only us
			_ = unix.Kill(os.Getpid(), unix.SIGSTOP)
		case !status.Stopped():
			return exitStatus(status), nil
		}
	}
}

// exitStatus is what a shell would give.
func exitStatus(status unix.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// hasTerminal reports whether we are in the foreground of one.
func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return false
	}
	defer terminal.Close()
	group, err := unix.IoctlGetUint32(int(terminal.Fd()), unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}
