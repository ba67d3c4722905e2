package cli

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"opencode-pty-supervisor/internal/api"
)

// grantCommand makes a command that grants its operands, takes them back, or without any lists what is granted.
func grantCommand(c *cobra.Command, scope *api.Scope, grant func([]string) error, revoke func([]string) api.Revoke, listed func(api.Grants) []api.Grant) *cobra.Command {
	var revoking, asJSON bool
	scopeCommand(c, scope, func(args []string) error {
		switch {
		case len(args) > 0 && asJSON:
			return errors.New("--json is for the list, which takes no operand")
		case len(args) == 0 && (revoking || c.Flags().Changed("save")):
			return fmt.Errorf("usage: %s", c.UseLine())
		case len(args) == 0:
			var grants api.Grants
			if err := askIn(".", api.OpGrants, *scope, &grants); err != nil {
				return err
			}
			return printGrants(c.CommandPath(), listed(grants), asJSON)
		case !revoking:
			return grant(args)
		}
		var revoked api.Revoked
		if err := askIn(".", api.OpRevoke, revoke(args), &revoked); err != nil || len(revoked.Refused) == 0 {
			return err
		}
		say(revoked.Refused...)
		return status(1)
	})
	c.Flags().BoolVar(&revoking, "revoke", false, "take them back, and close their connections")
	c.Flags().BoolVar(&asJSON, "json", false, "print the list as an array of objects")
	return c
}

func printGrants(command string, grants []api.Grant, asJSON bool) error {
	if asJSON {
		return printJSON(grants)
	}
	rows := [][]string{{"GRANTED", "BY"}}
	for _, g := range grants {
		if g.Source == api.ByCommand {
			g.Source = command
		}
		rows = append(rows, []string{g.Value, strings.TrimSpace(tilde(g.Source))})
	}
	return printTable(rows)
}

func allowCommand() *cobra.Command {
	var allow api.Allow
	c := grantCommand(&cobra.Command{
		Use:   "allow [HOST[:PORT]...]",
		Short: "Let this project's sessions reach a host; with none, list them",
		Long: `Let this project's sessions, running ones too, reach a host on ports 80 and 443
or on the port given. *.example.com stands for the names beneath it, and '*' for
any public host. Without --save this lasts until the workspace has been idle for
ten minutes, or the supervisor stops. With no host, it lists what is allowed.

--remotes lets git fetch from the project's own repositories, or push to them,
with credentials that stay outside. It prints the URLs that this covers; run it
again after you add a remote. The level push cannot change main, master or the
default branch, and the level all can.

--revoke exits 1 if a rule was not granted, or is still granted by something else.`,
		Example: "  opty allow example.com '*.example.org:8443'\n  opty allow --remotes push --save",
	}, &allow.Scope, func(rules []string) error {
		allow.Rules = rules
		return askIn(".", api.OpAllow, allow, &api.None{})
	}, func(rules []string) api.Revoke {
		return api.Revoke{Scope: allow.Scope, Rules: rules, Save: allow.Save}
	}, func(g api.Grants) []api.Grant { return append(g.Allow, g.Remotes...) })
	c.Flags().BoolVar(&allow.Save, "save", false, "also make the change in the config, for this project")
	return withRemotes(c, &allow)
}

func publishCommand() *cobra.Command {
	var publish api.Publish
	return grantCommand(&cobra.Command{
		Use:   "publish [PORT...]",
		Short: "Expose a port of this project's sessions on the host's loopback; with none, list them",
		Long: `Expose a port of this project's sessions on the host's 127.0.0.1 and ::1, so that
a browser can open it. This lasts until the workspace has been idle for ten
minutes, or the supervisor stops. With no port, it lists what is published.`,
		Example: "  opty publish 3000\n  opty publish --revoke 3000",
	}, &publish.Scope, func(ports []string) error {
		publish.Ports = ports
		return askIn(".", api.OpPublish, publish, &api.None{})
	}, func(ports []string) api.Revoke {
		return api.Revoke{Scope: publish.Scope, Ports: ports}
	}, func(g api.Grants) []api.Grant { return g.Publish })
}
