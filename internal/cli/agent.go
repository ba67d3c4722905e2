package cli

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/sys/unix"

	"opencode-pty-supervisor/internal/api"
	"opencode-pty-supervisor/internal/install"
	"opencode-pty-supervisor/internal/roster"
)

func agentCommand() *cobra.Command {
	var flags launchFlags
	var start api.AgentStart
	var names []string
	for _, agent := range roster.All {
		if !agent.Plugin {
			names = append(names, agent.Name)
		}
	}
	c := &cobra.Command{
		Use:   "agent [flags] " + strings.Join(names, "|") + " [ARG...]",
		Short: "Start a coding agent, with its commands in the sandbox",
		Long: `Start Claude Code, Codex or Gemini CLI from your PATH, with your own login and
settings. The agent itself runs outside, and every command of its model runs in
the project's sandbox. Flags before the agent's name are opty's, and apply to
each command. All that follows the name is the agent's.`,
		Example:   "  opty agent claude\n  opty agent --allow example.com codex exec 'make the tests pass'",
		Args:      operands(1, -1),
		ValidArgs: names,
		RunE: func(c *cobra.Command, args []string) error {
			switch agent, known := roster.Find(args[0]); {
			case !known:
				return fmt.Errorf("opty has no route for %q, only for %s. The whole agent can run inside, with `opty run`", args[0], strings.Join(names, ", "))
			case agent.Plugin:
				return fmt.Errorf("%s needs no `opty agent`; install the plugin with `opty setup %s`", agent.Title, agent.Name)
			}
			launch, dir, err := flags.launch(nil)
			if err == nil {
				err = os.Chdir(dir)
			}
			if err != nil {
				return err
			}
			start.Agent, start.Flags, start.RunFlags = args[0], launch.Flags, givenFlags(c, "trust-settings")
			return execAgent(start, args[1:])
		},
	}
	flags.registerPolicy(c)
	c.Flags().BoolVar(&start.TrustSettings, "trust-settings", false, "vouch for the agent's settings that a session may have written")
	return c
}

// givenFlags spells the flags again, with the paths that launch has made absolute.
func givenFlags(c *cobra.Command, except string) (args []string) {
	c.Flags().Visit(func(flag *pflag.Flag) {
		values := []string{flag.Value.String()}
		if repeated, isList := flag.Value.(*list); isList {
			values = *repeated
		}
		for _, value := range values {
			if flag.Name != except {
				args = append(args, "--"+flag.Name+"="+value)
			}
		}
	})
	return args
}

// execAgent hands over to the program that has the libraries for this.
func execAgent(start api.AgentStart, args []string) error {
	program, err := install.Find(install.MCP)
	if err != nil {
		return err
	}
	options, err := json.Marshal(start)
	if err != nil {
		return err
	}
	return unix.Exec(program, append([]string{program, "agent", string(options)}, args...), os.Environ())
}
