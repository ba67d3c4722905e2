package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
)

const remotesUsage = "let git use the project's remotes with your credentials, at `LEVEL` fetch, push or all"

// withRemotes adds --remotes to `opty allow`. Hosts that are named too are dealt with afterwards.
func withRemotes(c *cobra.Command, allow *api.Allow) *cobra.Command {
	var level string
	c.Flags().StringVar(&level, "remotes", "", remotesUsage)
	onHosts := c.RunE
	c.RunE = func(c *cobra.Command, hosts []string) error {
		if !c.Flags().Changed("remotes") {
			return onHosts(c, hosts)
		}
		revoking, _ := c.Flags().GetBool("revoke")
		if c.Flags().Changed("json") {
			return errors.New("--json is for the list, which takes no --remotes")
		}
		err := allowRemotes(api.Remotes{Scope: allow.Scope, Level: level, Save: allow.Save, Revoke: revoking, Environ: os.Environ()})
		if _, isStatus := errors.AsType[status](err); len(hosts) == 0 || err != nil && !isStatus {
			return err
		}
		if hostsErr := onHosts(c, hosts); hostsErr != nil {
			return hostsErr
		}
		return err
	}
	return c
}

func allowRemotes(params api.Remotes) error {
	if err := resolveScope(&params.Scope); err != nil {
		return err
	}
	var granted api.RemotesGranted
	if err := askIn(".", api.OpRemotes, params, &granted); err != nil {
		return err
	}
	if say(granted.Refused...); len(granted.Refused) > 0 {
		return status(1)
	}
	defer say(granted.Notices...)
	if len(granted.Pinned) == 0 {
		return nil
	}
	rows := [][]string{{"PINNED", "FROM"}}
	for _, g := range granted.Pinned {
		rows = append(rows, []string{g.Value, g.Source})
	}
	return printTable(rows)
}
