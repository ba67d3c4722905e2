package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/client/relay"
	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/threads"
	"opencode-pty-supervisor/wire"
)

func runCommand() *cobra.Command {
	var flags launchFlags
	c := &cobra.Command{
		Use:   "run [flags] [--] [COMMAND [ARG...]]",
		Short: "Run a command and wait for it; with none, a shell",
		Long: `Run a command in the project's sandbox and wait for it; with none, your shell.

It gets a terminal if stdin and stdout are terminals, and pipes otherwise. The
exit status is the command's; 128+N for signal N; 124 if its time ran out; 125
if opty failed; 126 if it cannot be executed; 127 if it was not found.`,
		Example: "  opty run -- make test\n  opty run --timeout 5m --allow example.com -- curl https://example.com",
		RunE:    func(_ *cobra.Command, argv []string) error { return flags.run(argv) },
	}
	flags.register(c)
	c.Flags().StringVar(&flags.AgentToken, "host", "", "end with the agent that registered as `TOKEN`")
	c.Flags().StringVar(&flags.Title, "title", "", "the model's command, as `TEXT`, where the agent has wrapped it")
	_, _ = c.Flags().MarkHidden("host"), c.Flags().MarkHidden("title") // those of the plugin and of `opty agent`
	return c
}

func (f *launchFlags) run(argv []string) error {
	if len(argv) == 0 {
		argv = []string{cmp.Or(os.Getenv("SHELL"), "/bin/sh")}
	}
	launch, dirName, err := f.launch(argv)
	if err != nil {
		return err
	}
	f.chooseStreams(launch)
	dir, err := client.OpenDir(dirName)
	if err != nil {
		return err
	}
	var started api.Started
	stopProgress := showProgress(dir, launch.Scope)
	conn, pipes, err := client.Request{Op: api.OpRun, Params: launch, Dir: dir, Start: true, Limit: time.Duration(f.timeout), Meanwhile: threads.RelaxTimers}.Open(&started)
	if stopProgress(); err != nil {
		return explainLimit(err)
	}
	if say(started.Notices...); started.ExecStatus != 0 {
		return status(started.ExecStatus)
	}

	hints := follow(started.ID)
	exit, err := relaySession(conn, launch, started, pipes, &hints.Hints, hints.explainPipes(launch, dir))
	hints.finish(exit.Notices, exit.Result != "")
	if errors.Is(err, unix.EPIPE) {
		return status(128 + unix.SIGPIPE)
	}
	if err != nil {
		return err
	}
	return status(exit.Status())
}

// chooseStreams gives the command the kinds of descriptor that it would have outside.
func (f *launchFlags) chooseStreams(launch *api.Launch) {
	launch.Pipes = f.noTTY || !f.tty && (!term.IsTerminal(0) || !term.IsTerminal(1))
	if launch.Pipes {
		launch.MergeStderr = relay.SameOutput() // one pipe keeps their order
	} else {
		size := relay.Size()
		launch.Cols, launch.Rows = size.Cols, size.Rows
	}
	var unrelayed []string
	launch.ExtraPipes, unrelayed = relay.NamedPipes(launch.Argv)
	launch.JobControl = relay.IsJob()
	say(unrelayed...)
}

func relaySession(conn *client.Conn, launch *api.Launch, started api.Started, pipes []*os.File, hints *relay.Hints, observe func([]byte)) (exit wire.Exit, err error) {
	finish, err := relay.ExtraPipes(conn, launch.ExtraPipes)
	if err != nil {
		return exit, err
	}
	if launch.Pipes {
		exit, err = (&relay.Pipes{Conn: conn, ID: started.ID, Ends: pipes, Merged: launch.MergeStderr, Job: launch.JobControl, Observe: observe, Hints: hints}).Run()
	} else {
		size := wire.Resize{Cols: launch.Cols, Rows: launch.Rows}
		exit, err = (&relay.Terminal{Conn: conn, ID: started.ID, Size: size, Clipboard: started.Clipboard, Job: launch.JobControl, Hints: hints}).Run()
	}
	if err != nil {
		return exit, err
	}
	return exit, finish()
}

// explainLimit adds the limit and the fix to a full supervisor's refusal.
func explainLimit(refusal error) error {
	var s api.Status
	if refusal.Error() != api.LimitReached || (client.Request{Op: api.OpStatus, Params: api.None{}}).Call(&s) != nil {
		return refusal
	}
	fix := "add --max-sessions N to the service's command, and restart it"
	if s.OnDemand {
		program, _ := install.Find(install.Supervisor)
		fix = "run `opty shutdown`, and start one yourself: " + program + " --max-sessions N &"
	}
	return fmt.Errorf("%w: the supervisor runs %d at once. Run fewer, or end some (`opty ls`). For more, %s", refusal, s.MaxSessions, fix)
}

func startCommand() *cobra.Command {
	var flags launchFlags
	c := &cobra.Command{
		Use:     "start [flags] [--] COMMAND [ARG...]",
		Short:   "Run a command in the background, and print its ID",
		Long:    "Run a command in the background on a terminal of 120 by 40, and print its ID.",
		Example: "  id=$(opty start --publish 3000 -- npm run dev)\n  opty wait $id --for ready",
		Args:    operands(1, -1),
		RunE: func(_ *cobra.Command, argv []string) error {
			launch, dirName, err := flags.launch(argv)
			if err != nil {
				return err
			}
			if pipes, _ := relay.NamedPipes(argv); len(pipes) > 0 {
				return fmt.Errorf("the command names descriptor %d, which only `opty run` can relay; give a background session a file instead", pipes[0].FD)
			}
			launch.Pipes = flags.noTTY
			// It is opty's terminal that the command talks to, not the caller's.
			launch.Env = append(api.Strings{"TERM=xterm-256color"}, launch.Env...)
			var started api.Started
			if err := requestIn(dirName, client.Request{Op: api.OpStart, Params: launch, Limit: time.Duration(flags.timeout)}, &started); err != nil {
				return explainLimit(err)
			}
			if say(started.Notices...); started.ExecStatus != 0 {
				return status(started.ExecStatus)
			}
			_, err = fmt.Println(started.ID)
			return err
		},
	}
	flags.register(c)
	c.Flag("no-tty").Usage = "refused: a background session always has a terminal"
	c.Flags().StringVar(&flags.Title, "title", "", "show `TEXT` beside the session in listings")
	return c
}
