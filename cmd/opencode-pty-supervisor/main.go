// Command opencode-pty-supervisor runs one user's sessions. `opty` starts it
// when none is running; a service manager can too.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/socket"
	"opencode-pty-supervisor/internal/supervisor"
	"opencode-pty-supervisor/internal/threads"
	"opencode-pty-supervisor/internal/version"
)

func main() {
	var config supervisor.Config
	command := &cobra.Command{
		Use:           install.Supervisor,
		Short:         "Run one user's sandboxed terminals",
		Version:       version.Version,
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(*cobra.Command, []string) error { return run(config) },
	}
	flags := command.Flags()
	flags.StringVar(&config.Socket, "socket", "", "listen at `PATH` (default: where opty looks; with --user, "+socket.System+")")
	flags.StringVar(&config.Cgroup, "cgroup", "", "work beneath the cgroup v2 directory `DIR` (default: the one it is started in)")
	flags.StringVar(&config.User, "user", "", "as root: delegate the cgroup to the user `NAME`, and become that user")
	flags.IntVar(&config.MaxSessions, "max-sessions", 64, "run at most `N` sessions at once")
	flags.StringVar(&config.Pin.Unit, "client-unit", "", "admit only processes of the systemd service `UNIT`")
	flags.StringVar(&config.Pin.PIDFile, "client-pidfile", "", "admit only the process named in root's `FILE`")
	flags.BoolVar(&config.RequireLimits, "require-limits", false, "do not start unless memory and task limits can be enforced")
	flags.BoolVar(&config.OnDemand, "on-demand", false, "log to a file, close stderr once listening, and exit when idle")

	if err := command.Execute(); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", install.Supervisor, err)
		os.Exit(1)
	}
}

func run(config supervisor.Config) (err error) {
	switch {
	case config.MaxSessions < 1:
		return errors.New("--max-sessions must be at least 1")
	case strings.Contains(config.Pin.Unit, "/"), config.Pin.Unit != "" && !strings.HasSuffix(config.Pin.Unit, ".service"):
		return errors.New("--client-unit takes the full name of a service, such as opencode-v2.service")
	case config.Pin.PIDFile != "" && !filepath.IsAbs(config.Pin.PIDFile):
		return errors.New("--client-pidfile takes an absolute path")
	case config.Socket != "":
		config.Socket, err = filepath.Abs(config.Socket)
	case config.User != "" && os.Getenv("OPTY_SOCKET") == "":
		config.Socket = socket.System
	default:
		config.Socket, err = socket.Path()
	}
	if err != nil {
		return err
	}
	config.Ready = func() {
		if config.OnDemand { // stdout is /dev/null, and the end of stderr tells the caller to connect
			_ = unix.Dup3(1, 2, 0)
		}
	}
	if config.OnDemand {
		if err := shedLimits(); err != nil {
			return err
		}
	}
	threads.RelaxTimers()
	unix.Umask(0o022)
	// A log reader that goes away must not take the sessions along.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), unix.SIGTERM, unix.SIGINT, unix.SIGHUP)
	defer stop()
	return supervisor.Run(ctx, config)
}

// shedLimits lifts the limits that were meant for the first caller's one command.
func shedLimits() error {
	for _, resource := range []int{unix.RLIMIT_FSIZE, unix.RLIMIT_DATA, unix.RLIMIT_AS, unix.RLIMIT_CPU} {
		var limit unix.Rlimit
		if err := unix.Getrlimit(resource, &limit); err != nil {
			return err
		}
		limit.Cur = limit.Max
		if resource == unix.RLIMIT_CPU && limit.Max != unix.RLIM_INFINITY {
			return errors.New("under this limit on CPU time (ulimit -t) it would be killed, with all its sessions; run any opty command without the limit first")
		}
		_ = unix.Setrlimit(resource, &limit)
	}
	return nil
}
