// Package cli is the opty command. It decides nothing about a sandbox: it sends
// flags to the supervisor, and shows what comes back.
package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/client/relay"
	"opencode-pty-supervisor/internal/version"
)

// Exit statuses of opty's own.
const (
	statusTimedOut = 124
	statusFailed   = 125
)

// A status is an error that only sets the exit status.
type status int

func (s status) Error() string { return "exit status " + strconv.Itoa(int(s)) }

// Main runs opty, and returns its exit status.
func Main() int {
	err := execute(os.Args[1:])
	if err == nil {
		return 0
	}
	if s, ok := errors.AsType[status](err); ok {
		return int(s)
	}
	if interrupted, ok := errors.AsType[relay.Interrupted](err); ok {
		return 128 + int(interrupted.Signal)
	}
	if say(err.Error()); errors.Is(err, client.ErrStalled) {
		return statusTimedOut
	}
	return statusFailed
}

// execute builds the tree of commands unless it is a plain `opty run`, which starts for each
// command of an agent. A bad flag and --help need the tree.
func execute(args []string) error {
	if len(args) > 0 && args[0] == "run" {
		if run := runCommand(); run.Flags().Parse(args[1:]) == nil {
			if err := run.PreRunE(run, nil); err != nil {
				return err
			}
			return run.RunE(run, run.Flags().Args())
		}
	}
	return Root().Execute()
}

// Root returns the tree of commands.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:   "opty",
		Short: "Run commands in contained, bounded terminals",
		Long: `opty runs commands in Linux terminals that are contained, bounded and always
cleaned up. A command can write its project and a private home, and read the
system and your toolchains. Your files and the network stay out of its reach.
What a command does to the project can be undone.`,
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.PersistentPreRun = prepareCompletion
	root.SetFlagErrorFunc(func(c *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, c.CommandPath())
	})
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
		}
		root.AddCommand(commands...)
	}
	cobra.EnableCommandSorting = false
	group("Sessions", runCommand(), startCommand(), lsCommand(), attachCommand(), sendCommand(), readCommand(), screenCommand(), waitCommand(), killCommand())
	group("The project's sandbox", policyCommand(), whyCommand(), allowCommand(), publishCommand(), denialsCommand(), cpCommand(), cleanCommand())
	group("History", historyCommand(), diffCommand(), undoCommand())
	group("Held changes", reviewCommand(), acceptCommand(), rejectCommand())
	group("Agents", agentCommand(), mcpCommand())
	group("This host", doctorCommand(), setupCommand(), shutdownCommand())
	return root
}

// say is how all of opty's own messages reach the user.
func say(messages ...string) {
	for _, message := range messages {
		fmt.Fprintln(os.Stderr, "opty:", strings.TrimSpace(message))
	}
}

// operands checks their number, and shows the usage if that is wrong.
func operands(least, most int) cobra.PositionalArgs {
	return func(c *cobra.Command, args []string) error {
		if len(args) < least || most >= 0 && len(args) > most {
			return fmt.Errorf("usage: %s", c.UseLine())
		}
		return nil
	}
}

// askIn makes a request about a directory.
func askIn(dirName, op string, params, reply any) error {
	return requestIn(dirName, client.Request{Op: op, Params: params}, reply)
}

func requestIn(dirName string, request client.Request, reply any) error {
	dir, err := client.OpenDir(dirName)
	if err != nil {
		return err
	}
	defer dir.Close()
	request.Dir, request.Start = dir, true
	if launch, ok := request.Params.(*api.Launch); ok && request.Op == api.OpStart {
		defer showProgress(dir, launch.Scope)()
	}
	return request.Call(reply)
}

// askAbout makes a request about a session.
func askAbout(id, op string, params, reply any) error {
	return aboutSession(id, client.Request{Op: op, Params: params}.Call(reply))
}

func aboutSession(id string, err error) error {
	if errors.Is(err, client.ErrNoSupervisor) {
		return fmt.Errorf("session %q not found: %w", id, err)
	}
	return err
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}

func printLines(lines []string) error {
	if len(lines) == 0 {
		return nil
	}
	_, err := fmt.Println(strings.Join(lines, "\n"))
	return err
}
