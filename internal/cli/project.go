package cli

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/printable"
)

// scopeCommand makes a command about a project and profile. It fills in scope before it calls run.
func scopeCommand(c *cobra.Command, scope *api.Scope, run func(args []string) error) *cobra.Command {
	registerScope(c, scope)
	c.RunE = func(_ *cobra.Command, args []string) error {
		if err := resolveScope(scope); err != nil {
			return err
		}
		return run(args)
	}
	return c
}

func policyCommand() *cobra.Command {
	var flags launchFlags
	var asJSON bool
	c := &cobra.Command{
		Use:   "policy [flags]",
		Short: "Show what a session started here would get, and why",
		Long: `Show the limits, paths, hosts and variables that a session started here would
get, each with its reason. It takes the flags of opty run, and starts no session.`,
		Args: operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			launch, dir, err := flags.launch(nil)
			if err != nil {
				return err
			}
			var policy api.Policy
			if err := askIn(dir, api.OpPolicy, launch, &policy); err != nil {
				return err
			}
			if asJSON {
				return printJSON(policy)
			}
			lines := []string{fmt.Sprintf("%-10s %s", "config", printable.Text(tilde(policy.Config)))}
			for _, entry := range policy.Entries {
				lines = append(lines, fmt.Sprintf("%-10s %-32s  # %s", entry.Topic, printable.Text(entry.Value), printable.Text(entry.Reason)))
			}
			defer say(policy.Notices...)
			return printLines(lines)
		},
	}
	flags.register(c)
	c.Flags().BoolVar(&asJSON, "json", false, "print an object")
	return c
}

func denialsCommand() *cobra.Command {
	var scope api.Scope
	var asJSON bool
	c := scopeCommand(&cobra.Command{
		Use:   "denials",
		Short: "List the hosts that this project's sessions were recently refused",
		Args:  operands(0, 0),
	}, &scope, func([]string) error {
		var denials []api.Denial
		if err := askIn(".", api.OpDenials, scope, &denials); err != nil {
			return err
		}
		if asJSON {
			return printJSON(denials)
		}
		rows := [][]string{{"HOST", "TIMES", "AGE", "REASON"}}
		for _, d := range denials {
			if d.Port != 0 {
				d.Host += ":" + strconv.Itoa(int(d.Port))
			}
			rows = append(rows, []string{d.Host, strconv.Itoa(d.Count), age(d.Last), printable.Text(d.Reason)})
		}
		return printTable(rows)
	})
	c.Flags().BoolVar(&asJSON, "json", false, "print an array of objects")
	return c
}
