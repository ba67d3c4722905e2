package cli

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/client"
	"opencode-pty-supervisor/internal/terminal/keys"
)

// sessionCommand makes a command whose first operand is a session's ID.
func sessionCommand(use, short string, count int, run func(c *cobra.Command, target api.Target, rest []string) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: operands(count, count),
		RunE: func(c *cobra.Command, args []string) error { return run(c, api.Target{ID: args[0]}, args[1:]) },
	}
}

func sendCommand() *cobra.Command {
	c := sessionCommand("send ID TEXT", "Type into a session", 2, func(_ *cobra.Command, target api.Target, rest []string) error {
		return askAbout(target.ID, api.OpSend, api.Send{Target: target, Data: keys.Decode(rest[0])}, &api.None{})
	})
	c.Long = `Type into a session. \n, \r, \t, \\, \xNN and \uNNNN are decoded, and no other
escape. Nothing is added, so end a line with \n. The text is sent whole or refused.`
	c.Example = `  opty send $id 'print(1 + 1)\n'` + "\n" + `  opty send $id '\x03'    # Ctrl-C`
	c.Flags().SetInterspersed(false)
	// TEXT may begin with a dash, with or without a "--" before it.
	inner := c.RunE
	c.Args, c.RunE = operands(2, 3), func(c *cobra.Command, args []string) error {
		if len(args) == 3 && args[1] == "--" {
			args = slices.Delete(args, 1, 2)
		}
		if err := operands(2, 2)(c, args); err != nil {
			return err
		}
		return inner(c, args)
	}
	return c
}

func readCommand() *cobra.Command {
	var read api.Read
	var offset int
	c := sessionCommand("read ID", "Print a session's output as plain lines", 1, func(c *cobra.Command, target api.Target, _ []string) error {
		if read.Target = target; c.Flags().Changed("offset") {
			read.Offset = &offset
		}
		if c.Flags().Changed("limit") && read.Limit < 1 || c.Flags().Changed("tail") && read.Tail < 1 {
			return errors.New("--limit and --tail take a number from 1 up")
		}
		var page api.Page
		if err := askAbout(target.ID, api.OpRead, read, &page); err != nil {
			return err
		}
		if page.Dropped > offset && read.Tail == 0 {
			say(fmt.Sprintf("the first %d lines were dropped; only the last 1,000,000 bytes are kept", page.Dropped))
		}
		lines := make([]string, len(page.Lines))
		for i, line := range page.Lines {
			lines[i] = line.Text
		}
		err := printLines(lines)
		sayHints(target.ID)
		if slices.ContainsFunc(page.Lines, func(line api.Line) bool { return line.Cut }) {
			say("long lines were cut at 2,000 characters")
		}
		if page.More && len(lines) != read.Limit {
			say(fmt.Sprintf("there is more, of %d lines in all; go on with --offset %d", page.TotalLines, page.NextOffset))
		}
		return err
	})
	c.Long = `Print a session's output as a person would have seen it, without control
sequences. Only the last 1,000,000 bytes are kept. For a full-screen program,
use opty screen.`
	c.Example = "  opty read $id --tail 20\n  opty read $id --grep error -i"
	c.Flags().IntVar(&offset, "offset", 0, "begin at line `N`, counted from 0")
	c.Flags().IntVar(&read.Limit, "limit", 0, "print at most `N` lines (default 500, at most 2000)")
	c.Flags().IntVar(&read.Tail, "tail", 0, "print the last `N` lines")
	c.Flags().StringVar(&read.Pattern, "grep", "", "print only lines that match the regular expression `RE`")
	c.Flags().BoolVarP(&read.IgnoreCase, "ignore-case", "i", false, "match without regard to case")
	return c
}

func screenCommand() *cobra.Command {
	return sessionCommand("screen ID", "Print what a session's terminal shows now", 1, func(_ *cobra.Command, target api.Target, _ []string) error {
		var screen api.Screen
		if err := askAbout(target.ID, api.OpScreen, target, &screen); err != nil {
			return err
		}
		defer sayHints(target.ID)
		return printLines(screen.Trimmed())
	})
}

func waitCommand() *cobra.Command {
	var wait api.Wait
	var offset int
	var idle, timeout duration
	c := sessionCommand("wait ID", "Wait for a session to exit, print something or fall quiet", 1, func(c *cobra.Command, target api.Target, _ []string) error {
		wait.Target, wait.Offset, wait.IdleMs, wait.TimeoutMs = target, &offset, idle.milliseconds(), timeout.milliseconds()
		if c.Flags().Changed("for") && wait.Pattern == "" {
			return errors.New("--for needs a pattern")
		}
		var waited api.Waited
		if err := aboutSession(target.ID, client.Request{Op: api.OpWait, Params: wait, Limit: time.Duration(timeout)}.Call(&waited)); err != nil {
			return err
		}
		session := waited.Session
		if waited.Reason == api.Matched || waited.Reason == api.Quiet {
			defer sayHints(target.ID)
		}
		switch {
		case waited.Reason == api.Matched:
			return printLines([]string{waited.Line.Text})
		case waited.Reason == api.TimedOut:
			tell(target.ID, session.Notices, "")
			say(fmt.Sprintf("gave up waiting after %s; %s is still running", timeout.String(), target.ID))
			return status(statusTimedOut)
		case waited.Reason == api.Quiet && wait.Pattern != "":
			say(fmt.Sprintf("%s fell quiet before the pattern appeared", target.ID))
			return status(1)
		case waited.Reason == api.Quiet:
			return nil
		}
		if tell(target.ID, session.Notices, ""); session.Error != "" {
			return errors.New(session.Error)
		}
		switch {
		case wait.Pattern != "":
			say(fmt.Sprintf("%s ended with status %d before the pattern appeared", target.ID, *session.ExitCode))
			return status(1)
		case wait.IdleMs > 0:
			say(fmt.Sprintf("%s ended with status %d", target.ID, *session.ExitCode))
			return nil
		}
		return status(*session.ExitCode)
	})
	c.Long = `Wait for a session. With no condition, the exit status is the command's. With
--for, it is 0 on a match, whose line is printed, and 1 if the command ends or
--idle is reached first. It is 124 when --timeout runs out.`
	c.Flags().StringVar(&wait.Pattern, "for", "", "wait for a line that matches the regular expression `RE`")
	c.Flags().BoolVarP(&wait.IgnoreCase, "ignore-case", "i", false, "match without regard to case")
	c.Flags().IntVar(&offset, "offset", 0, "look for it from line `N` on")
	c.Flags().Var(&idle, "idle", "wait until there was no output for this long")
	c.Flags().Var(&timeout, "timeout", "give up after this long")
	return c
}

func killCommand() *cobra.Command {
	var kill api.Kill
	c := sessionCommand("kill ID", "End a session and all its processes", 1, func(_ *cobra.Command, target api.Target, _ []string) error {
		kill.Target = target
		var session api.Session
		err := askAbout(target.ID, api.OpKill, kill, &session)
		tell(target.ID, session.Notices, "")
		return err
	})
	c.Long = `End a session. Its processes get SIGTERM, and SIGKILL after the grace period,
which is one second by default. The output stays readable, unless you add --cleanup.`
	c.Flags().BoolVar(&kill.Cleanup, "cleanup", false, "also forget the session and its output")
	return c
}
